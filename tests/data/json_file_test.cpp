#include <nlohmann/json.hpp>

#include <maskwright/core/random.h>
#include <maskwright/data/json/file.h>
#include <maskwright/data/json/values.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

std::vector<std::string> read_texts(const std::string& json) {
  const testing::TemporaryFolder folder;
  JsonFile file(folder.write("list.json", json));
  using Part = std::vector<std::pair<size_t, std::string>>;
  const auto parts = file.read_list<Part>([](Part& part, Json record, size_t index) {
    part.emplace_back(index, record["text"].get_string().value());
  });
  file.expect_end();
  std::vector<std::string> texts;
  bool in_order = true;
  for (const Part& part : parts) {
    for (const auto& [index, text] : part) {
      in_order = in_order && index == texts.size();
      texts.push_back(text);
    }
  }
  REQUIRE(in_order);
  return texts;
}

TEST_CASE("a long list is cut only between records, whatever its strings hold") {
  constexpr std::string_view kAwkward = "\\\\\"{}[],a";
  Random random{1};
  std::vector<std::string> texts(12000);
  nlohmann::json list;
  for (std::string& text : texts) {
    for (uint64_t left = random.below(70); left > 0; --left)
      text += kAwkward[random.below(kAwkward.size())];
    list.push_back({{"text", text}, {"nested", {{1, 2}, {3}}}});
  }
  CHECK(read_texts(list.dump()) == texts);
  CHECK(read_texts(list.dump(2)) == texts);

  std::string broken = list.dump(0);
  broken.insert(broken.size() - 4, ", \"score\": NaN");
  CHECK_THROWS_WITH(read_texts(broken), Mentions("entry 12000 has NaN as its score"));
}

TEST_CASE("a piece that the shortcut gives up is read afresh") {
  const testing::TemporaryFolder folder;
  const std::string record = '"' + std::string(100'000, 'a') + '"';
  JsonFile file(folder.write("list.json", fmt::format("[[{0}], [{0}], [{0}, 1]]", record)));
  using Part = std::vector<size_t>;
  const auto parts =
      file.read_list<Part>([](Part& part, Json, size_t index) { part.push_back(index); },
                           [](Part& part, std::string_view text) {
                             part.push_back(99);
                             return !text.ends_with("1]");
                           });
  CHECK(parts == std::vector<Part>{{99}, {2}});
}

TEST_CASE("ids are found however many there are and however they are spaced") {
  for (const int64_t spacing : {int64_t{1}, int64_t{-1000}, int64_t{1} << 40U}) {
    IdIndex index(0);
    bool right = true;
    for (int i = 0; i < 3000; ++i) right = right && index.add({std::to_string(i * spacing)}, i);
    for (int i = 0; i < 6000; ++i) right = right && index.find(i * spacing) == (i < 3000 ? i : -1);
    CHECK(right);
    CHECK_FALSE(index.add({"0", true}, 5));
    CHECK(index.add({"00", true}, 5));
  }
}

TEST_CASE("text that is no JSON is refused with its line") {
  CHECK(read_texts(" [ ] ").empty());
  CHECK_THROWS_WITH(read_texts(""), Mentions("is empty"));
  CHECK_THROWS_WITH(read_texts("<html>"), Mentions("not a JSON file"));
  CHECK_THROWS_WITH(read_texts("[{\"text\": \"a\"},\n{\"te"), Mentions(":2: the JSON is cut off"));
  CHECK_THROWS_WITH(read_texts("[{\"text\": \"a\"},\n{'a': 1}]"), Mentions(":2: entry 2"));
  CHECK_THROWS_WITH(read_texts("[{\"text\": \"a\"}\n\n{}]"), Mentions(":3: not valid JSON"));
  CHECK_THROWS_WITH(read_texts("[{\"text\": \"a\"},]"), Mentions("comma"));
  CHECK_THROWS_WITH(read_texts("[{\"text\": \"caf\xe9\"}]"), Mentions("not UTF-8"));
  CHECK_THROWS_WITH(read_texts("[]\n[]"), Mentions("more text follows"));
  CHECK_THROWS_WITH(read_texts(std::string(100000, '[')), Mentions("limit of 64"));
}

}  // namespace
}  // namespace maskwright
