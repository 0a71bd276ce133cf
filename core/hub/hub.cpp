// The cache has huggingface_hub's layout, so that each finds what the other fetched:
//   models--OWNER--NAME/refs/REVISION                        holds COMMIT
//   models--OWNER--NAME/snapshots/COMMIT/model.safetensors   links to ../../blobs/ETAG

#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <regex>

#include <maskwright/core/hub/coco.h>
#include <maskwright/core/hub/download.h>
#include <maskwright/core/hub/hub.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/hub_name.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>

namespace maskwright {

namespace fs = std::filesystem;

namespace {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWayOut =
    "set model.pretrained to a safetensors file, or to none to train from scratch";

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// As the hub's own client reads one: a file of settings has no shell to expand its ~.
fs::path place_from(std::initializer_list<const char*> names, const std::string& fallback) {
  std::string path = variable(names, fallback);
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, variable({"HOME"}, "."));
  return path;
}

fs::path hub_home() {
  return place_from({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

File open_in_cache(const fs::path& file, const char* mode) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  File stream(error ? nullptr : std::fopen(file.c_str(), mode), std::fclose);
  if (!stream) {
    refuse("{}: cannot write: {}; set HF_HOME to a folder that you can write to", file.string(),
           error ? error.message() : std::generic_category().message(errno));
  }
  return stream;
}

Response download_weights(const HubName& name, FILE* output) {
  std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string url =
      fmt::format("{}/{}/{}/resolve/{}/{}", endpoint, name.owner, name.model,
                  std::regex_replace(name.revision, std::regex("/"), "%2F"), kWeightsFile);
  const std::string token =
      variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
               first_word(place_from({"HF_TOKEN_PATH"}, hub_home() / "token")));
  log_info("downloading {}", url);
  Response response = download(url, token, output);
  if (response.status == 401 && !token.empty()) {
    log_warning(
        "the hub rejected your token, which may have expired; trying without it. Renew it with "
        "`hf auth login`, or change HF_TOKEN");
    response = download(url, "", output);
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    refuse(
        "{}/{}: is no file here, and {} answers {}; check the name, set a valid HF_TOKEN if the "
        "model is private, or {}",
        name.owner, name.model, url, response.status, kWayOut);
  }
  if (!response.failure.empty()) {
    throw std::runtime_error(
        fmt::format("cannot download {}: {}; try again, or {}", url, response.failure, kWayOut));
  }
  return response;
}

/// Empty if the file is what the hub says it is.
std::string fault_in(const fs::path& file, std::string_view bytes, const std::string& etag) {
  try {
    (void)read_safetensors_metadata(file);
  } catch (const InputError&) {
    return "something other than a whole safetensors file";
  }
  const bool fails = matches(etag, "[0-9a-f]{64}") && sha256_of(bytes) != etag;
  return fails ? "a file that does not have the SHA-256 that it stated" : "";
}

fs::path cached_file(const fs::path& repository, const std::string& revision) {
  const std::string commit =
      matches(revision, "[0-9a-f]{40}") ? revision : first_word(repository / "refs" / revision);
  const fs::path file = repository / "snapshots" / commit / kWeightsFile;
  std::error_code error;
  return matches(commit, kHubNamePart) && fs::exists(file, error) ? file : fs::path();
}

/// Each step is whole or not at all and the reference comes last, so it needs no lock to be right.
fs::path fetch(const HubName& name, const fs::path& repository) {
  // Without a name it is this process's own, and ends with it.
  const fs::path partial = partial_name(repository / "blobs");
  const File output = open_in_cache(partial, "w+bxe");
  fs::remove(partial);
  Response response = download_weights(name, output.get());
  const fs::path nameless = fmt::format("/proc/self/fd/{}", fileno(output.get()));
  const MappedFile weights(nameless, MappedFile::Access::kSequential);
  const std::string fault = fault_in(nameless, weights.bytes(), response.headers["x-linked-etag"]);
  if (!fault.empty()) {
    throw std::runtime_error(fmt::format(
        "cannot download {}/{}: the server sent {}; check HF_ENDPOINT and your proxy, or {}",
        name.owner, name.model, fault, kWayOut));
  }

  // A plain file server as a mirror tells neither commit nor hash.
  const auto stated = [&](const char* header, const std::string& fallback) {
    return matches(response.headers[header], kHubNamePart) ? response.headers[header] : fallback;
  };
  const std::string commit =
      stated("x-repo-commit", std::regex_replace(name.revision, std::regex("/"), "--"));
  const fs::path blob = fs::path("blobs") / stated("x-linked-etag", stated("etag", commit));
  fs::path link = repository / "snapshots" / commit / kWeightsFile;
  write_file(repository / blob, weights.bytes());
  make_folder(link.parent_path());
  const fs::path new_link = partial_name(link.parent_path());
  std::error_code no_links;
  fs::create_symlink("../.." / blob, new_link, no_links);
  fs::rename(no_links ? repository / blob : new_link, link);
  if (!matches(name.revision, "[0-9a-f]{40}"))
    write_file(repository / "refs" / name.revision, commit);
  return link;
}

}  // namespace

fs::path find_weights(const std::string& name) {
  std::error_code error;
  // A model's folder as the hub has it, or a run's.
  for (const char* file : {kWeightsFile, "best.safetensors", "last.safetensors"}) {
    if (fs::is_regular_file(fs::path(name) / file, error)) return fs::path(name) / file;
  }
  if (means_coco(name, name)) return coco_checkpoint();
  if (fs::exists(name, error) || looks_like_path(name)) {
    (void)read_safetensors_metadata(name);  // Names a missing file, or one of another format.
    return name;
  }
  const std::optional<HubName> hub_name = parse_hub_name(name);
  if (!hub_name) {
    refuse(
        "model.pretrained is \"{}\", but must be imagenet, coco, none, a file or a hub name such "
        "as "
        "timm/resnet50.a1_in1k",
        name);
  }
  const fs::path cache = place_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub");
  const std::string folder = fmt::format("models--{}--{}", hub_name->owner, hub_name->model);
  const auto cached = [&] { return cached_file(cache / folder, hub_name->revision); };
  if (!cached().empty()) return cached();
  if (spec_detail::to_bool(variable({"HF_HUB_OFFLINE"})).value_or(false)) {
    refuse("{}: is not in {}, and HF_HUB_OFFLINE forbids the download; unset that, or {}", name,
           cache.string(), kWayOut);
  }
  // Of several ranks, one downloads while the others wait here.
  const File lock = open_in_cache(cache / ".locks" / folder / "maskwright.lock", "ae");
  while (::flock(fileno(lock.get()), LOCK_EX) != 0 && errno == EINTR) {
  }
  return cached().empty() ? fetch(*hub_name, cache / folder) : cached();
}

}  // namespace maskwright
