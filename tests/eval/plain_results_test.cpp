#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include <maskwright/core/random.h>
#include <maskwright/data/json/file.h>
#include <maskwright/eval/plain_results.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

const std::string kRecord =
    R"({"image_id": 70, "category_id": 0, "bbox": [-1.5, 2, 3e1, 0.25], "score": 0.9, )"
    R"("segmentation": {"size": [4, 5], "counts": "1\\\\2\\"}})";

/// From a buffer of just that size, for the sanitizers.
bool is_plain(std::string_view records) {
  const std::vector<char> buffer(records.begin(), records.end());
  std::string_view text(buffer.data(), buffer.size());
  PlainResult result;
  while (read_plain_result(text, result)) {
    if (text.empty()) return true;
  }
  return false;
}

std::optional<double> score_of(const std::string& number) {
  const std::string record =
      R"({"image_id":1,"category_id":1,"bbox":[0,0,1,1],"score":)" + number + "}";
  std::string_view text = record;
  PlainResult result;
  return read_plain_result(text, result) ? std::optional(result.score) : std::nullopt;
}

TEST_CASE("plain results are read in any order and spacing") {
  const std::string records =
      kRecord + " ,\r\n{\t\"score\" : 1 , " +
      R"("segmentation":{ "counts" : "7" , "size" : [ 1 , 7 ] } ,"category_id":2,"image_id":3 } )";
  std::string_view text = records;
  PlainResult result;
  REQUIRE(read_plain_result(text, result));
  CHECK(result.image_id == 70);
  CHECK(result.category_id == 0);
  CHECK(result.score == 0.9);
  CHECK(result.box == Box{-1.5, 2, 30, 0.25});
  CHECK(result.mask->height == 4);
  CHECK(result.mask->width == 5);
  CHECK(result.mask->counts == R"(1\\2\)");
  REQUIRE(read_plain_result(text, result));
  CHECK(result.image_id == 3);
  CHECK_FALSE(result.box);
  CHECK(result.mask->counts == "7");
  CHECK(text.empty());
}

TEST_CASE("a plain number is the nearest double") {
  std::vector<std::string> numbers{"0", "-0.0", "1E+2", "5e-324", "9007199254740993", "0.1e1"};
  Random random{1};
  for (int i = 0; i < 30'000; ++i) {
    const double value = random.uniform(-1, 1) * std::pow(10.0, random.uniform(-4, 6));
    numbers.push_back(fmt::format("{}", double{static_cast<float>(value)}));
    numbers.push_back(fmt::format("{:.{}f}", value, 1 + random.below(20)));
    const long double halfway = (static_cast<long double>(value) + std::nextafter(value, 0)) / 2;
    numbers.push_back(fmt::format("{:.18g}", halfway));
  }
  std::erase_if(numbers, [](const std::string& number) {
    return std::bit_cast<uint64_t>(score_of(number).value_or(NAN)) ==
           std::bit_cast<uint64_t>(std::strtod(number.c_str(), nullptr));
  });
  CHECK(numbers == std::vector<std::string>());
}

TEST_CASE("what is no JSON number is not plain") {
  for (const char* number : {"", "-", "01", "-01", "1.", ".5", "+1", "1e", "1e+", "1.e1", "1e999",
                             "NaN", "inf", "0x1", "1 2", "- 1", "18446744073709551616"}) {
    INFO(number);
    CHECK_FALSE(score_of(number));
  }
}

TEST_CASE("no damaged record is plain unless it is still JSON") {
  // The counts are checked later, so only characters that a string may hold are put in.
  const std::string records = kRecord + ", " + kRecord;
  REQUIRE(is_plain(records));
  simdjson::dom::parser parser;
  const auto check = [&](const std::string& text) {
    INFO(text);
    if (is_plain(text)) CHECK(parser.parse("[" + text + "]").error() == simdjson::SUCCESS);
  };
  for (size_t at = 0; at < records.size(); ++at) {
    check(records.substr(0, at));
    check(std::string(records).erase(at, 1));
    for (const char other : std::string_view("{}[],:\"\\ -.0e")) {
      check(std::string(records).insert(at, 1, other));
      check(std::string(records).replace(at, 1, 1, other));
    }
  }
}

}  // namespace
}  // namespace maskwright
