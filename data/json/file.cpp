#include <algorithm>
#include <exception>

#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/json/file.h>
#include <maskwright/data/json/scan.h>

namespace maskwright {
namespace {

constexpr size_t kPieceBytes = size_t{128} << 10;  // With its parsed form, within a core's cache.
constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";

/// Some records of a list, without the commas around them.
struct Piece {
  size_t number = 0;
  size_t first_record = 0;
  size_t start = 0;
  size_t end = 0;
};

/// One line of plain ASCII.
std::string excerpt(std::string_view text) {
  constexpr size_t kLength = 120;
  std::string shown;
  for (const char c : text) {
    if (shown.size() == kLength) return shown + "...";
    if (kSpace.find(c) == kNone) {
      shown += c > ' ' && c <= '~' ? c : '?';
    } else if (!shown.ends_with(' ')) {
      shown += ' ';
    }
  }
  return shown;
}

std::string explain(simdjson::error_code error, std::string_view record) {
  if (error == simdjson::UTF8_ERROR) return "is not UTF-8 text; save the file as UTF-8";
  const size_t word = std::min(record.find("NaN"), record.find("Infinity"));
  if (word != kNone) {
    const size_t key = record.rfind('"', record.rfind('"', word) - 1);
    const std::string_view name = key == kNone ? "" : record.substr(key + 1, word - key);
    return fmt::format("has {} as its {}, which must be a finite number",
                       record[word] == 'N' ? "NaN" : "Infinity",
                       excerpt(name.substr(0, name.find('"'))));
  }
  if (error == simdjson::NUMBER_ERROR) return "has a malformed number, or one beyond 64 bits";
  return "is not valid JSON";
}

class PieceParser {
 public:
  simdjson::simdjson_result<simdjson::dom::array> parse(std::string_view records) {
    text_.assign(1, '[').append(records).append(1, ']').append(simdjson::SIMDJSON_PADDING, ' ');
    // With room to spare, since every longer piece would make the parser allocate again.
    if (parser_.capacity() < text_.size()) {
      if (const auto error = parser_.allocate(text_.size() * 5 / 4))
        return simdjson::error_code(error);
    }
    return parser_.parse(text_.data(), records.size() + 2, false).get_array();
  }

 private:
  simdjson::dom::parser parser_;
  std::string text_;
};

}  // namespace

class JsonFile::Scanner {
 public:
  explicit Scanner(const std::filesystem::path& file)
      : name_(file.string()), file_(file, MappedFile::Access::kSequential), text_(file_.bytes()) {
    if (text_.starts_with("\xEF\xBB\xBF")) at_ = 3;
    if (text_.find_first_not_of(kSpace, at_) == kNone) refuse("{}: the file is empty", name_);
    if (peek() != '{' && peek() != '[') {
      fail(at_, fmt::format("not a JSON file in UTF-8; it starts with: {}",
                            excerpt(text_.substr(at_, 40))));
    }
  }

  char peek() {
    at_ = text_.find_first_not_of(kSpace, at_);
    if (at_ == kNone) fail_cut_off();
    return text_[at_];
  }

  std::optional<std::string> next_key() {
    const bool first = key_count_++ == 0;
    if (first) expect('{');
    if (peek() == '}') {
      ++at_;
      return std::nullopt;
    }
    if (!first) expect(',');
    if (peek() == '}') fail(at_, "not valid JSON: a comma ends the object");
    key_ = read_string();
    expect(':');
    return key_;
  }

  void skip_value() {
    const char first = peek();
    if (first == '"') {
      read_string();
    } else if (first == '{' || first == '[') {
      at_ = cut(at_ + 1, kNone).end + 1;
    } else {
      at_ = text_.find_first_of(",} \t\r\n", at_);
    }
  }

  void open_list() {
    expect('[');
    next_ = {};
    in_list_ = true;
  }

  /// Empty after the list's end.
  std::optional<Piece> next_piece() {
    if (!in_list_) return std::nullopt;
    if (peek() == ']') {
      ++at_;
      in_list_ = false;
      return std::nullopt;
    }
    if (next_.number > 0) expect(',');
    if (peek() == ']') fail(at_, "not valid JSON: a comma ends the list");
    const JsonCut found = cut(at_, kPieceBytes);
    const Piece piece{next_.number, next_.first_record, at_, found.end};
    next_ = {piece.number + 1, piece.first_record + found.records};
    file_.release_before(piece.start - std::min(piece.start, 8 * kPieceBytes));
    at_ = found.end;
    return piece;
  }

  [[nodiscard]] size_t next_number() const { return next_.number; }
  [[nodiscard]] size_t bytes_left() const { return text_.size() - at_; }

  [[nodiscard]] std::string_view text_of(const Piece& piece) const {
    return text_.substr(piece.start, piece.end - piece.start);
  }

  /// Any thread may call it.
  simdjson::dom::array parse(const Piece& piece, PieceParser& parser) const {
    simdjson::dom::array records;
    if (!parser.parse(text_of(piece)).get(records)) {
      return records;
    }
    size_t start = piece.start;
    for (size_t index = piece.first_record; start < piece.end; ++index) {
      const size_t end = std::min(cut_json(text_, start, 0).end, piece.end);
      const std::string_view record = text_.substr(start, end - start);
      if (const auto error = parser.parse(record).error()) {
        fail(start, fmt::format("entry {}{} {}: {}", index + 1, key_.empty() ? "" : " of " + key_,
                                explain(error, record), excerpt(record)));
      }
      const size_t comma = text_.find_first_not_of(kSpace, end);
      start = comma == kNone ? piece.end : comma;
      if (start >= piece.end || text_[start] != ',') break;
      start = text_.find_first_not_of(kSpace, start + 1);
    }
    fail(std::min(start, piece.end), "not valid JSON: a comma is missing or one too many");
  }

  void expect_end() const {
    const size_t more = text_.find_first_not_of(kSpace, at_);
    if (more != kNone) fail(more, "not valid JSON: more text follows the end of the first value");
  }

 private:
  [[noreturn]] void fail(size_t offset, const std::string& cause) const {
    refuse("{}:{}: {}", name_, 1 + std::ranges::count(text_.substr(0, offset), '\n'), cause);
  }

  [[noreturn]] void fail_cut_off() const {
    fail(text_.size(), fmt::format("the JSON is cut off after {} bytes, or a quote or bracket is "
                                   "never closed; copy or export the file again",
                                   text_.size()));
  }

  void expect(char wanted) {
    if (peek() != wanted) {
      fail(at_, fmt::format("not valid JSON: expected {} before: {}", wanted,
                            excerpt(text_.substr(at_, 40))));
    }
    ++at_;
  }

  /// As written, with its escapes.
  std::string_view read_string() {
    expect('"');
    const size_t start = at_;
    while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
    if (at_ >= text_.size()) fail_cut_off();
    return text_.substr(start, at_++ - start);
  }

  [[nodiscard]] JsonCut cut(size_t start, size_t length) const {
    const JsonCut found = cut_json(text_, start, length);
    if (found.reason == JsonCut::Reason::kCutOff) fail_cut_off();
    if (found.reason == JsonCut::Reason::kTooDeep) {
      fail(found.end, fmt::format("the JSON is nested deeper than the limit of {}", kMaxNesting));
    }
    return found;
  }

  std::string name_;
  MappedFile file_;
  std::string_view text_;
  size_t at_ = 0;
  size_t key_count_ = 0;
  std::string key_;
  bool in_list_ = false;
  Piece next_;
};

JsonFile::JsonFile(const std::filesystem::path& file) : scanner_(std::make_unique<Scanner>(file)) {}
JsonFile::~JsonFile() = default;

char JsonFile::peek() { return scanner_->peek(); }
std::optional<std::string> JsonFile::next_key() { return scanner_->next_key(); }
void JsonFile::skip_value() { scanner_->skip_value(); }
void JsonFile::expect_end() { scanner_->expect_end(); }

void JsonFile::read_pieces(const std::function<void(size_t, size_t, simdjson::dom::array)>& read,
                           const std::function<bool(size_t, std::string_view)>& shortcut) {
  scanner_->open_list();
  std::mutex mutex;
  size_t failed_piece = kNone;
  std::exception_ptr failure;
  const auto note_failure = [&](size_t piece) {
    if (piece >= failed_piece) return;
    failed_piece = piece;
    failure = std::current_exception();
  };
  const auto take_piece = [&]() -> std::optional<Piece> {
    const std::lock_guard lock(mutex);
    try {
      if (!failure) return scanner_->next_piece();
    } catch (...) {
      note_failure(scanner_->next_number());
    }
    return std::nullopt;
  };
  // One thread cuts at a time, which keeps about this many busy.
  constexpr size_t kMaxThreads = 12;
  parallel_for(std::min(1 + scanner_->bytes_left() / kPieceBytes, kMaxThreads), [&](size_t) {
    PieceParser parser;
    while (const std::optional<Piece> piece = take_piece()) {
      try {
        if (shortcut && shortcut(piece->number, scanner_->text_of(*piece))) continue;
        read(piece->number, piece->first_record, scanner_->parse(*piece, parser));
      } catch (...) {
        const std::lock_guard lock(mutex);
        note_failure(piece->number);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace maskwright
