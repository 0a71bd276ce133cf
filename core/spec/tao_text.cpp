#include <google/protobuf/io/tokenizer.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/tao.h>

// Protobuf's own parser knows no curly quotes and needs the schema of every block, also of those
// that we only skip. Its tokenizer still undoes the escapes in strings.
namespace maskwright::spec_detail {
namespace {

using Kind = Value::Kind;
using Marks = std::initializer_list<std::string_view>;

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '-' ||
         c == '+';
}

class Parser {
 public:
  Parser(std::string_view text, std::string source)
      : rest_(without_bom(text)), source_(std::move(source)) {}

  Value parse() { return fields("", 0); }

  /// Skips to the next word that opens a block, and gives it; empty at the end of the text.
  std::string_view next_block() {
    while (skip_space(), !rest_.empty()) {
      const std::string_view name = word();
      if (name.empty()) {
        rest_.remove_prefix(1);
        continue;
      }
      accept({":"});
      if (accept({"{", "<"})) return name;
    }
    return {};
  }

 private:
  [[noreturn]] void fail(const std::string& wanted) const {
    const std::string_view found = rest_.substr(0, rest_.find_first_of("\r\n"));
    refuse("{}:{}: expected {}, but found {}", source_, line_, wanted,
           rest_.empty() ? "the end of the file" : fmt::format("`{:.40}`", found));
  }

  bool take(Marks marks) {
    const auto* mark = std::find_if(marks.begin(), marks.end(),
                                    [&](std::string_view m) { return rest_.starts_with(m); });
    if (mark != marks.end()) rest_.remove_prefix(mark->size());
    return mark != marks.end();
  }

  void skip_space() {
    while (!rest_.empty()) {
      if (take({"\r\n", "\n", "\r"})) {
        ++line_;
      } else if (rest_[0] == '#') {
        rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
      } else if (!take({" ", "\t", "\u00a0", "\u200b", "\ufeff"})) {
        return;
      }
    }
  }

  bool accept(Marks marks) {
    skip_space();
    return take(marks);
  }

  std::string_view word() {
    const auto* end = std::find_if_not(rest_.begin(), rest_.end(), is_word_character);
    const std::string_view taken(rest_.begin(), end);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Appends a string's contents, if one starts here.
  bool quoted(std::string& text) {
    skip_space();
    const bool straight = rest_.starts_with('"') || rest_.starts_with('\'');
    const bool single = take({"'", "‘", "’"});
    if (!single && !take({"\"", "“", "”", "„", "″"})) return false;
    // A curly quote is part of the text in a string that straight ones enclose.
    const std::string_view plain = single ? "'" : "\"";
    const size_t stop = rest_.find_first_of(single ? "'\n" : "\"\n");
    const bool enclosed = straight && stop != std::string_view::npos && rest_[stop] != '\n';
    std::string raw = "\"";
    while (!take({plain}) && (enclosed || !(single ? take({"’", "‘"}) : take({"”", "“", "″"})))) {
      const size_t length = rest_.starts_with('\\') ? 2 : 1;
      if (rest_.size() < length || rest_[length - 1] == '\n') fail("a closing quote");
      raw += rest_.substr(0, length);
      rest_.remove_prefix(length);
    }
    google::protobuf::io::Tokenizer::ParseStringAppend(raw + '"', &text);
    return true;
  }

  Value value(int depth) {
    if (depth >= kMaxNesting) {
      refuse("{}:{}: nests deeper than the limit of {}", source_, line_, kMaxNesting);
    }
    if (accept({"{"})) return fields("}", depth + 1);
    if (accept({"<"})) return fields(">", depth + 1);
    Value result{.kind = Kind::kScalar, .line = line_};
    if (accept({"["})) {
      result.kind = Kind::kList;
      while (!accept({"]"})) {
        if (!result.items.empty() && !accept({","})) fail("`,` or `]`");
        result.items.push_back(value(depth + 1));
      }
    } else if (quoted(result.text)) {
      while (quoted(result.text)) {
      }
    } else {
      result.text = word();
      if (result.text.empty()) fail("a number, a word, or text in quotes");
      // A float may end in f.
      const std::string number = result.text.substr(0, result.text.size() - 1);
      if (result.text.ends_with('f') && to_number(number)) result.text = number;
    }
    return result;
  }

  Value fields(std::string_view closer, int depth) {
    Value block{.kind = Kind::kMap, .line = line_};
    while (skip_space(), closer.empty() ? !rest_.empty() : !take({closer})) {
      const int line = line_;
      const std::string name(word());
      if (rest_.empty() && name.empty()) {
        fail(fmt::format("`{}` to close the block of line {}", closer, block.line));
      }
      if (name.empty()) fail("a field's name");
      if (!accept({":"}) && !rest_.starts_with('{') && !rest_.starts_with('<')) {
        fail("`:` or `{` after " + name);
      }
      Value& item = block.items.emplace_back(value(depth));
      item.key = name;
      item.line = line;
      accept({",", ";"});
    }
    return block;
  }

  std::string_view rest_;
  std::string source_;
  int line_ = 1;
};

}  // namespace

std::string_view tao_task(std::string_view text) {
  Parser parser(text, "");
  for (std::string_view name; !(name = parser.next_block()).empty();) {
    if (name == "maskrcnn_config" || name == "data_config") return "mask_rcnn";
    if (name == "model_config" || name == "dataset_config" || name == "training_config") {
      return "unet";
    }
  }
  return {};
}

Value parse_tao_text(std::string_view text, const std::string& source) {
  return Parser(text, source).parse();
}

}  // namespace maskwright::spec_detail
