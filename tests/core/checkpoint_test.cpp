#include <cstring>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/error.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/random.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

using testing::TemporaryFolder;

Array noise(DType dtype, std::vector<int64_t> shape) {
  Array array = Array::empty(dtype, std::move(shape));
  Random random{array.bytes()};
  for (uint8_t& byte : array.as<uint8_t>()) byte = static_cast<uint8_t>(random.bits());
  return array;
}

void check_same(const Arrays& a, const Arrays& b) {
  REQUIRE(a.size() == b.size());
  for (const auto& [name, array] : a) {
    CHECK(b.at(name).dtype == array.dtype);
    REQUIRE(b.at(name).shape == array.shape);
    CHECK(std::memcmp(b.at(name).memory.get(), array.memory.get(), array.bytes()) == 0);
  }
}

Checkpoint example() {
  Checkpoint checkpoint;
  checkpoint.spec.data.train.annotations = "/gone/train.json";
  checkpoint.spec.model.pretrained = "gone.safetensors";
  checkpoint.classes = {{{"9007199254740993", false}, "a \"cat\"\n"}, {{"7", true}, "犬"}};
  checkpoint.weights = {{"conv.weight", noise(DType::kFloat32, {5, 3, 1, 1})},
                        {"up.weight", noise(DType::kBFloat16, {5, 7, 1, 1})},
                        {"up.norm.bias", noise(DType::kFloat16, {7})},
                        {"empty", noise(DType::kUInt8, {0, 4})},
                        {"scalar", noise(DType::kInt64, {})}};
  checkpoint.training_state = {{"conv.weight", noise(DType::kFloat64, {2})}};
  checkpoint.notes = {{"step", "12"}, {"spec", "a note"}};
  return checkpoint;
}

std::string with_length(const std::string& header, uint64_t length = 0) {
  if (length == 0) length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

}  // namespace

TEST_CASE("checkpoint: reads back what was written, and writes the same bytes again") {
  const TemporaryFolder folder;
  const Checkpoint original = example();
  write_checkpoint(folder / "model.tlt", original);
  REQUIRE(is_checkpoint(folder / "model.tlt"));
  const Checkpoint back = read_checkpoint(folder / "model.tlt");
  check_same(original.weights, back.weights);
  check_same(original.training_state, back.training_state);
  CHECK(back.classes == original.classes);
  CHECK(back.classes[1].id.quoted);
  CHECK(back.notes == original.notes);
  CHECK(differences(original.spec, back.spec).empty());
  CHECK(read_safetensors_metadata(folder / "model.tlt").at("widths") == R"({"conv":5,"up":7})");

  write_checkpoint(folder / "again", back);
  CHECK(read_file(folder / "again") == read_file(folder / "model.tlt"));
}

TEST_CASE("checkpoint: a newer version and bare weights are told apart") {
  const TemporaryFolder folder;
  write_safetensors(folder / "newer", {{}, {{"maskwright_version", "2"}}});
  CHECK_THROWS_WITH(read_checkpoint(folder / "newer"), Mentions("is a version 2 checkpoint"));
  write_safetensors(folder / "bare", {example().weights, {}});
  CHECK_FALSE(is_checkpoint(folder / "bare"));
  CHECK_THROWS_WITH(read_checkpoint(folder / "bare"), Mentions("name it as model.pretrained"));
}

TEST_CASE("safetensors: other formats are refused with the way forward") {
  const TemporaryFolder folder;
  const auto read = [&](const char* name, const std::string& bytes) {
    return read_safetensors(folder.write(name, bytes));
  };
  CHECK_THROWS_WITH(read_safetensors(folder / "absent.hdf5"),
                    Mentions("model.pretrained=imagenet"));
  CHECK_THROWS_WITH(read("a.tlt", "some cipher text"), Mentions("a model that TAO wrote"));
  CHECK_THROWS_WITH(read("b.tlt", "PK\3\4 a zip"), Mentions("a model that TAO wrote"));
  CHECK_THROWS_WITH(read("a.pth", "PK\3\4 a zip"), Mentions("scripts/import-weights"));
  CHECK_THROWS_WITH(read("a", "version https://git-lfs"), Mentions("git lfs pull"));
  CHECK_THROWS_WITH(read("a", ""), Mentions("is not a safetensors file"));
}

TEST_CASE("safetensors: a header that asks for more than the file holds is refused") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) {
    return read_safetensors(folder.write("a", bytes));
  };
  const auto tensor = [](const char* name, const char* shape, const char* offsets) {
    return fmt::format(R"("{}":{{"dtype":"U8","shape":{},"data_offsets":{}}})", name, shape,
                       offsets);
  };
  CHECK_THROWS_WITH(read(with_length("{}", uint64_t{1} << 40)), Mentions("the limit is"));
  CHECK_THROWS_WITH(read(with_length("{\"a\":" + std::string(99, '['))), Mentions("nests deeper"));
  CHECK_THROWS_WITH(read(with_length('{' + tensor("a", "[4294967296,4294967296]", "[0,0]") + '}')),
                    Mentions("does not fit its bytes"));
  CHECK_THROWS_WITH(
      read(with_length('{' + tensor("a", "[1000000000000]", "[0,1000000000000]") + '}')),
      Mentions("is cut off"));
  CHECK_THROWS_WITH(read(with_length('{' + tensor("a", "[1]", "[0,1]") + ',' +
                                     tensor("b", "[1]", "[0,1]") + '}') +
                         "xy"),
                    Mentions("does not start where"));
}

TEST_CASE("checkpoint: a cut file is always refused, and a changed one never crashes") {
  const TemporaryFolder folder;
  write_checkpoint(folder / "whole", example());
  const std::string whole = read_file(folder / "whole");
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random{seed};
    CHECK_THROWS_AS(
        read_checkpoint(folder.write("cut", whole.substr(0, random.below(whole.size())))),
        InputError);
    std::string changed = whole;
    changed[random.below(whole.size())] = static_cast<char>(random.bits());
    try {
      const Checkpoint read = read_checkpoint(folder.write("changed", changed));
      CHECK(read.classes.size() == 2);
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), Mentions("changed"));
    }
  }
}

}  // namespace maskwright
