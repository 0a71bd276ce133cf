#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>

namespace maskwright::spec_detail {
namespace {

using Kind = Value::Kind;

// Aliases let a small file stand for a huge tree, so the tree's memory has a limit of its own.
constexpr size_t kMaxTreeBytes = 16 * kMaxSpecBytes;

[[noreturn]] void refuse_curly_quotes(const std::string& source, int line) {
  refuse("{}:{}: has curly quotes (“ ” ‘ ’), which YAML does not take for quotes; type \" instead",
         source, line);
}

size_t bytes_of(const Value& value, int depth) {
  if (depth > kMaxNesting) return kMaxTreeBytes + 1;
  size_t bytes = sizeof(Value) + value.text.size() + value.key.size();
  for (const Value& item : value.items) bytes += bytes_of(item, depth + 1);
  return bytes;
}

/// yaml-cpp's own tree has no limits and keeps repeated keys, so we build ours from its events.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string source) : source_(std::move(source)) {}

  Value root;

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(counted({.line = mark.line + 1}), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    for (const char* quote : {"“", "”", "„", "‘", "’"}) {
      if (tag == "?" && text.starts_with(quote)) refuse_curly_quotes(source_, mark.line + 1);
    }
    add(counted({.kind = Kind::kScalar, .text = text, .line = mark.line + 1}), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) refuse("{}:{}: an alias holds itself", source_, mark.line + 1);
    add(counted(anchors_.at(anchor)), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kMap, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  const Value& counted(const Value& value) {
    bytes_ += bytes_of(value, 0);
    if (bytes_ > kMaxTreeBytes) {
      refuse("{}:{}: holds more values than the limit for a spec", source_, value.line);
    }
    return value;
  }

  void open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (std::ssize(open_) >= kMaxNesting) {
      refuse("{}:{}: nests deeper than the limit of {}", source_, mark.line + 1, kMaxNesting);
    }
    open_.emplace_back(counted({.kind = kind, .line = mark.line + 1}), anchor);
  }

  void close() {
    auto [value, anchor] = std::move(open_.back());
    open_.pop_back();
    if (value.kind == Kind::kMap) value.items = paired(std::move(value.items));
    add(std::move(value), anchor);
  }

  void add(Value value, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = counted(value);
    (open_.empty() ? root : open_.back().first.items.emplace_back()) = std::move(value);
  }

  /// Turns keys and values that alternate into a map's items.
  [[nodiscard]] std::vector<Value> paired(std::vector<Value> flat) const {
    std::vector<Value> items;
    std::vector<Value> merged;
    std::map<std::string, int> lines;
    for (size_t i = 0; i + 1 < flat.size(); i += 2) {
      const Value& key = flat[i];
      Value& value = flat[i + 1];
      if (key.kind != Kind::kScalar) refuse("{}:{}: a key must be a word", source_, key.line);
      if (const auto [first, fresh] = lines.emplace(key.text, key.line); !fresh) {
        refuse("{}:{}: {} is given twice, first on line {}", source_, key.line, key.text,
               first->second);
      }
      if (key.text == "<<" && value.kind == Kind::kMap) {
        merged = std::move(value.items);
        continue;
      }
      value.key = key.text;
      value.line = key.line;
      items.push_back(std::move(value));
    }
    for (Value& item : merged) {
      if (!lines.contains(item.key)) items.push_back(std::move(item));
    }
    return items;
  }

  std::string source_;
  std::vector<std::pair<Value, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  size_t bytes_ = 0;
};

/// Whether a string opens with a straight quote and closes with a curly one.
bool has_mixed_quotes(std::string_view line) {
  bool open = false;
  for (size_t i = 0; i < line.size() && (open || line[i] != '#'); ++i) {
    if (line[i] == '"') open = !open;
    if (open && line[i] == '\\') ++i;
  }
  return open && line.find("”") != std::string_view::npos;
}

/// Whether a no-break space stands beside the colon of a key.
bool is_pasted_gap(std::string_view line) {
  const size_t colon = line.find_first_of(":\"'#");
  return colon != std::string_view::npos && line[colon] == ':' &&
         (line.substr(colon + 1).starts_with("\u00a0") ||
          line.substr(0, colon).ends_with("\u00a0"));
}

/// Refuses what yaml-cpp would misread or report on another line, and drops the indentation where
/// it means nothing, since yaml-cpp takes no tab there either.
std::string checked_lines(std::string_view text, const std::string& source) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_json = first != std::string_view::npos && text[first] == '{';
  std::string unified(text);
  if (text.find('\n') == std::string_view::npos) std::ranges::replace(unified, '\r', '\n');
  std::istringstream lines(unified);
  std::string checked;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line.find('\0') != std::string::npos) {
      refuse("{}:{}: is not UTF-8 text; save the spec as UTF-8", source, number);
    }
    const size_t start = line.find_first_not_of(" \t\r");
    const bool blank = start == std::string::npos || line[start] == '#';
    checked += (blank ? "" : line.substr(is_json ? start : 0)) + '\n';
    if (blank) continue;
    if (!is_json && line.find('\t') < start) {
      refuse("{}:{}: is indented with a tab; YAML wants spaces", source, number);
    }
    if (line.compare(start, 2, "\u00a0") == 0 || is_pasted_gap(line)) {
      refuse("{}:{}: has no-break spaces, as web pages do; YAML wants plain ones", source, number);
    }
    if (line.starts_with("```")) refuse("{}:{}: is a Markdown fence; delete it", source, number);
    if (has_mixed_quotes(line)) refuse_curly_quotes(source, number);
  }
  return checked;
}

}  // namespace

Value parse_yaml(std::string_view text, const std::string& source) {
  if (text.size() > kMaxSpecBytes) {
    refuse("{}: is larger than the limit of {} bytes for a spec", source, kMaxSpecBytes);
  }
  std::istringstream stream(checked_lines(without_bom(text), source));
  TreeBuilder first(source);
  TreeBuilder second(source);
  try {
    YAML::Parser parser(stream);
    parser.HandleNextDocument(first);
    parser.HandleNextDocument(second);
  } catch (const YAML::Exception& error) {
    const bool escape = error.msg.find("escape") != std::string::npos;
    refuse("{}:{}: is not valid YAML: {}{}", source, error.mark.line + 1, error.msg,
           escape ? "; write a path with / or in single quotes" : "");
  }
  if (second.root.kind != Kind::kNull) {
    refuse("{}:{}: a second YAML document starts here; a spec is one", source, second.root.line);
  }
  return std::move(first.root);
}

Value parse_list(std::string text, const std::string& source) {
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return {Kind::kList};
  if (text.find_first_of("{/\"'") == std::string::npos) {
    std::replace(text.begin(), text.end(), '(', '[');
    std::replace(text.begin(), text.end(), ')', ']');
  }
  return parse_yaml(text[first] == '[' ? text : '[' + text + ']', source);
}

}  // namespace maskwright::spec_detail
