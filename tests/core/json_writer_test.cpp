#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/random.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {

TEST_CASE("json writer: styles and layouts") {
  const auto written = [](const JsonStyle& style, JsonLayout layout) {
    std::string text;
    JsonWriter json(text, style);
    json.object(layout).member("a", std::vector{1.0, 0.5}).key("b").list(layout).value(true);
    json.value(nullptr).end().key("c").list(layout).end().end();
    return text;
  };
  CHECK(written({}, JsonLayout::kInline) == R"({"a": [1, 0.5], "b": [true, null], "c": []})");
  CHECK(written(kCompactJson, JsonLayout::kInline) == R"({"a":[1.0,0.5],"b":[true,null],"c":[]})");
  CHECK(written({}, JsonLayout::kRows) == "{\"a\": [1, 0.5],\n\"b\": [true,\nnull],\n\"c\": []}");
  CHECK(written({.indent = 1}, JsonLayout::kLines) ==
        "{\n \"a\": [1, 0.5],\n \"b\": [\n  true,\n  null\n ],\n \"c\": []\n}");
  CHECK(json_text(JsonObject{{"z", 1}, {"a", JsonObject{{"b", "c"}}}}) ==
        R"({"a": {"b": "c"}, "z": 1})");
}

TEST_CASE("json writer: what JSON has no place for stays valid") {
  CHECK(json_text(std::vector<double>{NAN, -INFINITY}) == "[null, null]");
  CHECK(json_text("caf\xe9 é") == "\"caf%E9 é\"");
  CHECK(
      json_text(std::vector<Id>{{"7"}, {"7", true}, {"007"}, {"1, 2"}, {"18446744073709551615"}}) ==
      R"([7, "7", "007", "1, 2", 18446744073709551615])");
}

TEST_CASE("json writer: another library reads back every text and number") {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Random random{seed};
    std::string name = "犬";
    for (int i = 0; i < 8; ++i) name += static_cast<char>(random.below(0x80));
    const uint64_t bits = random.bits();
    const auto number = std::bit_cast<double>(bits);
    if (!std::isfinite(number)) continue;
    const nlohmann::json back = nlohmann::json::parse(
        json_text(JsonObject{{name, number}, {"u", bits}, {"i", static_cast<int64_t>(bits)}}));
    REQUIRE(back.at(name).get<double>() == number);
    REQUIRE(back.at("u").get<uint64_t>() == bits);
    REQUIRE(back.at("i").get<int64_t>() == static_cast<int64_t>(bits));
  }
}

}  // namespace maskwright
