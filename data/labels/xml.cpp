#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/xml.h>

namespace maskwright {

pugi::xml_document read_xml(const std::filesystem::path& file) {
  const std::string text = read_label_file(file);
  pugi::xml_document document;
  const pugi::xml_parse_result result = document.load_buffer(text.data(), text.size());
  if (!result) {
    const std::string_view before = std::string_view(text).substr(0, result.offset);
    refuse("{}:{}: is not valid XML, or is cut off: {}", file.string(),
           1 + std::ranges::count(before, '\n'), result.description());
  }
  return document;
}

std::string_view xml_text(pugi::xml_node node, const char* name) {
  const pugi::xml_attribute attribute = node.attribute(name);
  return trimmed(attribute ? attribute.value() : node.child_value(name));
}

double xml_number(pugi::xml_node node, const char* name, const Drawing& drawing) {
  const std::string_view text = xml_text(node, name);
  const std::optional<double> number = parse_number(text);
  if (!number) {
    drawing.fail(
        fmt::format("has \"{}\" as its {}, where a number belongs", text.substr(0, 40), name));
  }
  return *number;
}

double xml_number_or_zero(pugi::xml_node node, const char* name) {
  return parse_number(xml_text(node, name)).value_or(0);
}

}  // namespace maskwright
