#include <set>

#include <maskwright/core/error.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/random.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/fields.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;
using namespace spec_detail;
using testing::TemporaryFolder;

Spec load(const std::string& text, const std::vector<std::string>& overrides = {}) {
  const TemporaryFolder folder;
  return load_spec(folder.write("a.yaml", text), overrides);
}

std::string refusal(const std::string& text, const std::vector<std::string>& overrides = {}) {
  try {
    (void)load(text, overrides);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string random_text(Random& random) {
  static const std::vector<std::string> pieces{
      "a",  " ", "\"",   "'",    "\\",  "\n", "\r",     "\t",     "#",      ": ",   "- ", "[",
      "}",  ",", "auto", "null", "yes", "~",  "1e3",    "é",      "“",      "”",    "犬", "&a",
      "*a", "!", "|",    "%",    "---", "/",  "\u0085", "\u2028", "\ufeff", "\x7f", "=",  "\u00a0"};
  std::string text;
  for (auto left = 1 + random.below(5); left > 0; --left)
    text += pieces[random.below(pieces.size())];
  return text;
}

}  // namespace

TEST_CASE("spec: keys reach their members, with paths relative to the file") {
  const TemporaryFolder folder;
  const Spec spec = load_spec(folder.write("specs/a.yaml", R"(
version: 1
data:
  train: &source {annotations: ../train.json, images: images}
  val: {<<: *source, annotations: /data/val.json}
  image_size: [832, 1344]
model:
  freeze_bn: True
  freeze_blocks: []
  anchors: {aspect_ratios: [[1, 1], [1.4, 0.7]]}
train: {steps: 9e4, learning_rate: 1e-4, optimizer: AdamW, ema: auto}
)"));
  const fs::path root = fs::canonical(folder.path());
  CHECK(spec.data.train.annotations == root / "train.json");
  CHECK(spec.data.val.annotations == "/data/val.json");
  CHECK(spec.data.val.images == root / "specs/images");
  CHECK(spec.data.image_size == std::array{832, 1344});
  CHECK(spec.model.freeze_bn == true);
  CHECK(spec.model.freeze_blocks == std::vector<int>{});
  CHECK(spec.model.anchors.aspect_ratios->at(1) == std::array{1.4, 0.7});
  CHECK(spec.train.steps == 90000);
  CHECK(spec.train.learning_rate == 0.0001);
  CHECK(spec.train.optimizer == OptimizerKind::kAdamW);
  CHECK_FALSE(spec.train.ema);
}

TEST_CASE("spec: files as editors save them give the clean file's spec") {
  const std::string clean = to_yaml(load("seed: 5\ntrain:\n  steps: 10\n"));
  for (const char* text :
       {"# Old Mac\rseed: 5\rdevice: AUTO\rtrain:\r  steps: 10\r",
        "\ufeffseed: 5\r\ntrain:\r\n  steps: 10\r\n", "---\nseed: '5'\t# five\ntrain.steps: 10.0",
        "{\n\t\"seed\": 5,\n\t\"train\": {\"steps\": 10}\n}",
        "seed: 5\n\t\ntrain:\n  steps: 10\n"}) {
    CHECK(to_yaml(load(text)) == clean);
  }
}

TEST_CASE("spec: a fault is refused with its line and its cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"model:\n  freeze_block: [0]",
       ":2: unknown key model.freeze_block; did you mean model.freeze_blocks?"},
      {"train:\n  lr: 1", "did you mean train.learning_rate?"},
      {"backbone: resnet18", "did you mean model.backbone?"},
      {"trian:\n  steps: 1", ":1: unknown key trian; did you mean train?"},
      {"train:\n\tsteps: 1", ":2: is indented with a tab"},
      {"model:\n  backbone: “resnet18”", ":2: has curly quotes"},
      {"model:\n  backbone: \"resnet18”\nseed: 1", ":2: has curly quotes"},
      {"device:\u00a0cpu\nseed: 1", ":1: has no-break spaces"},
      {"```yaml\nseed: 1\n```", ":1: is a Markdown fence"},
      {"seed: 1\nseed: 2", ":2: seed is given twice, first on line 1"},
      {"train:\n  steps: 1.5", ":2: train.steps is \"1.5\", but must be a whole number"},
      {"train:\n  learning_rate: 0,01", ":2: train.learning_rate is \"0,01\""},
      {"train:\n  learning_rate: nan", ":2: train.learning_rate"},
      {"train:\n  batch_size: 0", ":2: train.batch_size is 0, but must be a whole number from 1"},
      {"train:\n  batch_size: 4294967297", ":2: train.batch_size"},
      {"model:\n  mask_resolution: 30",
       ":2: model.mask_resolution is 30, but must be a multiple of 4"},
      {"model:\n  skip_pretrained: '('", "must be a regular expression"},
      {"data:\n  image_size: [512]", "must be a list of 2 whole numbers"},
      {"data:\n  image_size: [720, 1280]", "needs multiples of 32, such as [736, 1280]"},
      {"data:\n  train: train.json", "must hold keys, such as data.train.annotations"},
      {"task: yolo", "must be one of mask_rcnn, unet"},
      {"device: gpu", "must be auto, cpu, cuda or cuda:N"},
      {"later: 1\nversion: 2", ":2: is a version 2 spec"},
      {"seed: 1\n---\nseed: 2", "a second YAML document"},
      {"# nothing", "is empty"},
      {"seed: [1", "is not valid YAML"}};
  for (const auto& [text, message] : cases) CHECK_THAT(refusal(text), Mentions(message));
}

TEST_CASE("spec: inputs past the limits are refused") {
  CHECK_THAT(refusal("seed: " + std::string(200, '[') + std::string(200, ']')),
             Mentions("nests deeper"));
  CHECK_THAT(refusal(std::string(kMaxSpecBytes + 1, '#')), Mentions("larger than the limit"));
  std::string aliases = "a0: &a0 [1, 1, 1, 1]\n";
  for (int i = 1; i < 30; ++i) {
    aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  CHECK_THAT(refusal(aliases), Mentions("more values than the limit"));
  CHECK_THAT(refusal("a: &a [*a]"), Mentions("holds itself"));
}

TEST_CASE("spec: overrides") {
  const std::string file = R"(
data: {train: {shards: t*}, val: {shards: v*, annotations: v.json}}
train: {epochs: 3, batch_size: 0}
)";
  const Spec spec = load(file, {"train.batch_size=2", "train.steps=7", "data.image_size=64,96",
                                "data.train={annotations: a.json, images: 'b: c'}",
                                "data.val.annotations=x=y #1.json", "model.freeze_blocks=[]"});
  CHECK(spec.train.steps == 7);
  CHECK_FALSE(spec.train.epochs);
  CHECK(spec.data.image_size == std::array{64, 96});
  CHECK(spec.data.train.images == fs::current_path() / "b: c");
  CHECK(spec.data.train.shards.empty());
  CHECK(spec.data.val.annotations == fs::current_path() / "x=y #1.json");
  CHECK(spec.data.val.shards.filename() == "v*");

  Spec back = spec;
  apply_overrides(back, {"train.epochs=2", "data.train.shards=s", "data.val="});
  CHECK_FALSE(back.train.steps);
  CHECK(back.data.train.annotations.empty());
  CHECK(back.data.val.shards.empty());
  CHECK_THROWS_WITH(apply_overrides(back, {"seed"}), Mentions("write key=value"));
  CHECK_THROWS_WITH(apply_overrides(back, {"seed=1", "train.step=1"}), Mentions("train.steps?"));
  CHECK(back.seed == spec.seed);
}

TEST_CASE("spec: model.pretrained is a path only where it looks like or is one") {
  const TemporaryFolder folder;
  folder.write("weights/mine", "");
  const auto pretrained = [&](const std::string& name) {
    return load_spec(folder.write("a.yaml", "model.pretrained: " + name)).model.pretrained;
  };
  for (const char* word : {"imagenet", "none", "timm/resnet50.a1_in1k"})
    CHECK(pretrained(word) == word);
  CHECK(pretrained("None") == "none");
  for (const char* path : {"weights/mine", "run/last.safetensors", "a/b/c", "model.tlt"}) {
    CHECK(pretrained(path) == fs::canonical(folder.path()) / path);
  }
}

TEST_CASE("spec: every row of the table has a key and a member of its own") {
  Spec spec;
  std::set<std::string> keys;
  std::set<const void*> members;
  for (const Field& field : fields_of(spec)) {
    CAPTURE(field.key);
    CHECK(keys.insert(field.key).second);
    CHECK(members.insert(std::visit([](auto* p) -> const void* { return p; }, field.slot)).second);
  }
}

TEST_CASE("spec: the keys of each trait") {
  const auto keys_with = [](KeyTrait trait, const std::string& prefix) {
    Spec spec;
    std::string keys;
    for (const Field& field : fields_of(spec)) {
      if (field.key.starts_with(prefix) && has_trait(field.key, trait)) {
        keys += field.key.substr(prefix.size()) + ' ';
      }
    }
    return keys;
  };
  CHECK(keys_with(kBakedByExport, "model.rpn.") ==
        "min_size test_pre_nms_top_k test_post_nms_top_k test_nms_iou ");
  CHECK(keys_with(kResumable, "train.") ==
        "steps epochs batch_size accumulate checkpoint_every checkpoint_every_epochs "
        "keep_checkpoints evaluate_every log_every max_bad_steps peer_timeout tensorboard "
        "exportable early_stop.patience early_stop.min_gain ");
  CHECK(keys_with(kRunTime, "model.").empty());
  CHECK(keys_with(kInherited, "train.").empty());
  CHECK(has_trait("data.attributes", kInherited));
  CHECK_FALSE(has_trait("data.attributes", kRunTime));
  CHECK_FALSE(has_trait("model.pretrained", kInherited));
  CHECK_FALSE(has_trait("no.such.key", kRunTime));
}

TEST_CASE("spec: heads bring keys of their own") {
  const Heads both{{"angle", {{"hidden", "64"}}}, {"depth", {}}};
  for (const char* text : {"model: {heads: {angle: {hidden: 64}, depth: {}}}",
                           "model:\n  heads:\n    angle:\n      hidden: 64\n    depth:\n",
                           "model.heads.angle.hidden: 64\nmodel.heads.depth:"}) {
    CHECK(load(text).model.heads == both);
  }
  Spec spec = load("seed: 1", {"model.heads.angle.hidden=64", "model.heads.depth={}"});
  CHECK(spec.model.heads == both);
  CHECK_THAT(to_yaml(spec), Mentions("  heads: {angle: {hidden: 64}, depth: {}}\n"));
  apply_overrides(spec, {"model.heads.angle={unit: degrees}"});
  CHECK(spec.model.heads.at("angle").size() == 2);
  apply_overrides(spec, {"model.heads="});
  CHECK(spec.model.heads.empty());
  CHECK_THAT(to_yaml(spec), !Mentions("heads") && !Mentions("neck") && !Mentions("attributes") &&
                                !Mentions("exportable"));

  CHECK_THAT(refusal("model.heads: [angle]"), Mentions(":1: model.heads is [angle], but must be"));
  CHECK_THAT(refusal("model.heads.angle: 3"), Mentions("a head holds keys"));
  CHECK_THAT(refusal("model.heads.angle: {hidden: [1]}"), Mentions("a head holds keys"));
  CHECK_THAT(refusal("model.heads: {a b: {}}"), Mentions("letters, digits and _"));
  CHECK_THAT(refusal("data.attributes: [a, b, c, d, e]"), Mentions("at most 4"));
  CHECK_THAT(refusal("data.attributes: [a, a]"), Mentions("a name of its own"));
}

TEST_CASE("spec: YAML and overrides give back any text and any number exactly") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random{seed};
    Spec spec;
    spec.task = random.chance(0.5) ? TaskKind::kUnet : TaskKind::kMaskRcnn;
    spec.seed = static_cast<int64_t>(random.bits());
    spec.model.backbone = random_text(random);
    spec.data.train.images = "/" + random_text(random);
    spec.data.val.image_lists = {"/" + random_text(random), "/(a)"};
    spec.data.classes = {{random_text(random), 3, "", std::array{1, 2, 3}}};
    spec.train.learning_rate = std::pow(10, random.uniform(-30, 30));
    spec.model.rpn.min_size = random.uniform();
    spec.model.heads["angle"] = {{random_text(random), random_text(random)}};
    spec.data.attributes = {random_text(random)};
    CAPTURE(to_yaml(spec));

    Spec overridden;
    std::vector<std::string> overrides;
    for (const Difference& d : differences({}, spec))
      overrides.push_back(d.key + '=' + d.new_value);
    apply_overrides(overridden, overrides);
    for (const Spec& back : {parse_yaml_spec(to_yaml(spec), "text"), overridden}) {
      REQUIRE(differences(spec, back).empty());
      REQUIRE(back.model.backbone == spec.model.backbone);
      REQUIRE(back.data.classes[0].name == spec.data.classes[0].name);
      REQUIRE(back.train.learning_rate == spec.train.learning_rate);
      REQUIRE(back.model.heads == spec.model.heads);
    }
  }
}

TEST_CASE("spec: differences name the key and both values") {
  const auto found = differences({}, load("model.rpn.convs: 2\ntrain.steps: 5"));
  REQUIRE(found.size() == 2);
  CHECK(found[0].key == "model.rpn.convs");
  CHECK(found[1].old_value == "auto");
  CHECK(found[1].new_value == "5");
}

TEST_CASE("spec: docs/spec.md is current") {
  INFO("run: maskwright spec --reference > docs/spec.md");
  CHECK((read_file("docs/spec.md") == reference_page()));
}

}  // namespace maskwright
