#include <fmt/format.h>

#include <maskwright/core/limits.h>
#include <maskwright/core/spec/fields.h>

namespace maskwright::spec_detail {
namespace {

constexpr const char* kIntroduction = R"(# The spec

<!-- Written by `maskwright spec --reference > docs/spec.md` from the table in core/spec/fields.cpp. -->

A spec is a YAML file that describes a run. Only `data` is required; the classes come from the data.
[TAO's text specs](from-tao.md) load too.

```yaml
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
model:
  backbone: resnet18
train:
  epochs: 20
```

`maskwright spec FILE [key=value ...]` prints a spec with all its keys. FILE may be a checkpoint.

- A value of `auto` is chosen when training starts, and the choice is saved in the run's `spec.yaml`.
- Paths in a file are relative to that file. `model.pretrained` is a path where it looks like one or
  names something that exists; otherwise `owner/name` is a model on the Hugging Face hub.
- `version: 1` may state the format. A newer version is refused.
- An unknown or repeated key, a value out of range, a tab in the indentation and curly quotes are
  refused with the file and the line.

## Overrides

`key=value` arguments change a spec for one command. Their paths are relative to the working folder.

| Override | Effect |
| --- | --- |
| `train.learning_rate=1e-4` | Sets one key. Text needs no quotes. |
| `data.image_size=512,640` | Sets a list; `[512,640]` does too. |
| `'data.val={annotations: a.json, images: b}'` | Sets several keys of a section. |
| `data.val=` | Puts a section back to its defaults. |
| `model.heads.angle.hidden=64` | Adds a head and sets one of its keys; `model.heads.angle={}` adds it with none. |

An override drops what the file said in another way: `train.steps` drops `train.epochs`,
`data.train.annotations` drops `data.train.shards`, a folder drops the list files, and each the
reverse. `data.val.annotations` stays beside `data.val.shards`, as the truth to score with.

## Pretrained weights

A hub model, `OWNER/NAME` or `OWNER/NAME@REVISION`, is downloaded once, into the cache that the Hugging
Face libraries use, and checked against the SHA-256 that the hub states. A download that breaks off is
resumed, up to five times in a row.

| Variable | Meaning |
| --- | --- |
| `HF_HUB_CACHE`, `HF_HOME`, `XDG_CACHE_HOME` | Where the cache is; `~/.cache/huggingface/hub` without them. |
| `HF_ENDPOINT` | A mirror of the hub. |
| `HF_TOKEN`, `HF_TOKEN_PATH` | For private models; without them, the token that `hf auth login` saved. One that the hub rejects is left out, with a warning. |
| `HF_HUB_OFFLINE=1` | Use the cache and never the network. |
| `REQUESTS_CA_BUNDLE`, `CURL_CA_BUNDLE`, `SSL_CERT_FILE` | The certificates to trust. |
)";

std::string limits() {
  return fmt::format(
      R"(
## Limits

An input past one of these is refused before memory is set aside for it.

| What | Limit |
| --- | --- |
| Pixels in an image | {} |
| A coordinate, or an image's stated side | {} |
| Objects in an image | {} |
| Points in an object's polygons | {} |
| Nesting of JSON, YAML and TAO specs | {} |
| Bytes in a TFRecord record | {} |
| Bytes in a safetensors header | {} |
| Bytes in a spec | {} |
| Images in an exported batch | {} |
)",
      fmt::group_digits(kMaxImagePixels), fmt::group_digits(static_cast<int64_t>(kMaxCoordinate)),
      fmt::group_digits(kMaxObjectsPerImage), fmt::group_digits(kMaxPolygonPoints), kMaxNesting,
      fmt::group_digits(kMaxRecordBytes), fmt::group_digits(kMaxHeaderBytes),
      fmt::group_digits(kMaxSpecBytes), fmt::group_digits(kMaxExportBatch));
}

std::string heading(const std::string& section) {
  if (section.empty()) return "\n## Top level\n";
  if (section == "data.train") {
    return "\n## data.train, data.val, data.test\n\n`data.val` is scored during and after "
           "training. `data.test` holds the images for `maskwright unet inference`.\n";
  }
  return "\n## " + section + '\n';
}

}  // namespace

std::string reference_page() {
  Spec defaults;
  std::string page = kIntroduction;
  std::string previous = "?";
  for (const Field& field : fields_of(defaults)) {
    const size_t dot = field.key.rfind('.');
    const std::string section = dot == std::string::npos ? "" : field.key.substr(0, dot);
    if (section == "data.val" || section == "data.test") continue;
    if (section != previous) {
      page += heading(section) +
              "\n| Key | Default | Takes | Task | Meaning |\n| --- | --- | --- | --- | --- |\n";
      previous = section;
    }
    const char* task = field.scope == Scope::kUnet ? "unet" : "mask_rcnn";
    page += fmt::format("| `{}` | `{}` | {} | {} | {} |\n", field.key, write_field(field),
                        describe_type(field), field.scope == Scope::kAll ? "both" : task,
                        field.description);
  }
  return page + limits();
}

}  // namespace maskwright::spec_detail
