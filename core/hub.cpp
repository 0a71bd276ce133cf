#include <curl/curl.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <system_error>

#include <maskwright/core/files.h>
#include <maskwright/core/hub.h>
#include <maskwright/core/log.h>
#include <maskwright/core/safetensors.h>
#include <maskwright/core/spec/value.h>

// The cache has huggingface_hub's layout, so that each finds what the other fetched:
//   models--OWNER--NAME/refs/main                            holds COMMIT
//   models--OWNER--NAME/snapshots/COMMIT/model.safetensors   links to ../../blobs/ETAG
namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWayOut =
    "set model.pretrained to a safetensors file, or to none to train from scratch";

using File = std::unique_ptr<FILE, int (*)(FILE*)>;
using Clock = std::chrono::steady_clock;

/// The first of these variables that is set, or else `fallback`.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

fs::path hub_home() {
  const std::string caches = variable({"XDG_CACHE_HOME"}, variable({"HOME"}, ".") + "/.cache");
  return variable({"HF_HOME"}, caches + "/huggingface");
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// Whether `text` can be one part of a hub name, and so a file name that stays in its folder.
bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text[0] != '.' &&
         std::all_of(text.begin(), text.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

bool is_hub_name(const std::string& name) {
  const size_t slash = name.find('/');
  return slash != std::string::npos && is_plain_name(name.substr(0, slash)) &&
         is_plain_name(name.substr(slash + 1));
}

File open_in_cache(const fs::path& file, const char* mode) {
  std::error_code ignored;  // Opening the file reports what is wrong with its folder.
  fs::create_directories(file.parent_path(), ignored);
  File stream(std::fopen(file.c_str(), mode), std::fclose);
  if (!stream) {
    refuse("{}: cannot write: {}; set HF_HOME to a folder that you can write to", file.string(),
           std::generic_category().message(errno));
  }
  return stream;
}

struct Transfer {
  std::map<std::string, std::string> headers;  // The first value of each, over all redirects.
  Clock::time_point reported = Clock::now();

  [[nodiscard]] std::string name_from(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      if (headers.contains(key) && is_plain_name(headers.at(key))) return headers.at(key);
    }
    return "main";  // A plain file server as a mirror tells neither commit nor hash.
  }
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* transfer) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string value(line.substr(colon + 1));
    std::erase_if(value, [](char c) { return c == '"' || c == ' ' || c == '\r' || c == '\n'; });
    static_cast<Transfer*>(transfer)->headers.emplace(
        spec_detail::lower_case(line.substr(0, colon)),
        value.substr(value.starts_with("W/") ? 2 : 0));
  }
  return size;
}

int on_progress(void* transfer, curl_off_t total, curl_off_t done, curl_off_t /*upload*/,
                curl_off_t /*uploaded*/) {
  Clock::time_point& reported = static_cast<Transfer*>(transfer)->reported;
  if (total > 0 && Clock::now() - reported > std::chrono::seconds(2)) {
    reported = Clock::now();
    log_info("  {}% of {:.0f} MB", 100 * done / total, static_cast<double>(total) / 1e6);
  }
  return 0;
}

Transfer download(const std::string& name, FILE* output) {
  std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string url = fmt::format("{}/{}/resolve/main/{}", endpoint, name, kWeightsFile);
  const std::string token = variable({"HF_TOKEN"}, first_word(hub_home() / "token"));
  const std::string bundle = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  const long patience = std::max(30L, std::atol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str()));

  Transfer transfer;
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const auto option = [&](CURLoption key, auto value) { curl_easy_setopt(curl.get(), key, value); };
  option(CURLOPT_URL, url.c_str());
  option(CURLOPT_USERAGENT, "maskwright");
  option(CURLOPT_FOLLOWLOCATION, 1L);  // curl keeps the token from the host it is sent on to.
  option(CURLOPT_MAXREDIRS, 10L);
  option(CURLOPT_FAILONERROR, 1L);
  option(CURLOPT_NOSIGNAL, 1L);
  option(CURLOPT_CONNECTTIMEOUT, 30L);
  option(CURLOPT_LOW_SPEED_LIMIT, 1L);
  option(CURLOPT_LOW_SPEED_TIME, patience);
  option(CURLOPT_ERRORBUFFER, detail.data());
  option(CURLOPT_WRITEDATA, output);
  option(CURLOPT_HEADERFUNCTION, on_header);
  option(CURLOPT_HEADERDATA, &transfer);
  option(CURLOPT_XFERINFOFUNCTION, on_progress);
  option(CURLOPT_XFERINFODATA, &transfer);
  option(CURLOPT_NOPROGRESS, 0L);
  if (!bundle.empty()) option(CURLOPT_CAINFO, bundle.c_str());
  if (!token.empty()) {
    option(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    option(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }

  log_info("downloading {}", url);
  option(CURLOPT_NOBODY, 1L);  // Some mirrors name the commit and the hash only in answer to HEAD.
  CURLcode result = curl_easy_perform(curl.get());
  if (result == CURLE_OK || result == CURLE_HTTP_RETURNED_ERROR) {
    option(CURLOPT_HTTPGET, 1L);
    result = curl_easy_perform(curl.get());
  }
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status == 401 || status == 403 || status == 404) {
    refuse(
        "{}: is no file here, and {} answers {}; check the name, set HF_TOKEN if the model is "
        "private, or {}",
        name, url, status, kWayOut);
  }
  if (result != CURLE_OK) {
    throw std::runtime_error(
        fmt::format("cannot download {}: {}; try again, or {}", url,
                    detail[0] != 0 ? detail.data() : curl_easy_strerror(result), kWayOut));
  }
  return transfer;
}

fs::path cached_file(const fs::path& repository) {
  const std::string commit = first_word(repository / "refs/main");
  const fs::path file = repository / "snapshots" / commit / kWeightsFile;
  std::error_code error;
  return is_plain_name(commit) && fs::exists(file, error) ? file : fs::path();
}

/// The caller holds the repository's lock. refs/main comes last, so no reader sees half a file.
void fetch(const std::string& name, const fs::path& repository) {
  const fs::path partial = repository / "blobs" / "maskwright.incomplete";
  Transfer transfer;
  try {
    const File output = open_in_cache(partial, "wbe");
    transfer = download(name, output.get());
    if (std::fflush(output.get()) != 0 || ::fsync(fileno(output.get())) != 0) {
      throw std::system_error(errno, std::generic_category(), partial.string() + ": cannot write");
    }
    try {
      (void)read_safetensors_metadata(partial);
    } catch (const InputError&) {
      throw std::runtime_error(fmt::format(
          "cannot download {}: the server sent something other than a whole safetensors file; "
          "check HF_ENDPOINT and your proxy, or {}",
          name, kWayOut));
    }
  } catch (...) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
  const std::string commit = transfer.name_from({"x-repo-commit"});
  const fs::path blob = fs::path("blobs") / transfer.name_from({"x-linked-etag", "etag"});
  const fs::path link = repository / "snapshots" / commit / kWeightsFile;
  fs::rename(partial, repository / blob);
  fs::create_directories(link.parent_path());
  fs::remove(link);
  std::error_code no_links;
  fs::create_symlink("../.." / blob, link, no_links);
  if (no_links) fs::rename(repository / blob, link);
  write_file(repository / "refs/main", commit);
}

}  // namespace

bool looks_like_path(const std::string& name) {
  const fs::path extension = fs::path(name).extension();
  for (const char* known : {".safetensors", ".tlt", ".etlt", ".hdf5", ".h5", ".ckpt", ".pth", ".pt",
                            ".pkl", ".bin", ".onnx"}) {
    if (extension == known) return true;
  }
  return name.find_first_of("/\\") != std::string::npos && !is_hub_name(name);
}

fs::path find_weights(const std::string& name) {
  std::error_code error;
  if (fs::is_regular_file(fs::path(name) / kWeightsFile, error))
    return fs::path(name) / kWeightsFile;
  if (fs::exists(name, error) || looks_like_path(name)) {
    (void)read_safetensors_metadata(name);  // Names a missing file, or one of another format.
    return name;
  }
  if (!is_hub_name(name)) {
    refuse(
        "model.pretrained is \"{}\", but must be imagenet, none, a file or a hub name such as "
        "timm/resnet50.a1_in1k",
        name);
  }
  const fs::path cache = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub");
  const std::string folder = "models--" + std::string(name).replace(name.find('/'), 1, "--");
  if (fs::path file = cached_file(cache / folder); !file.empty()) return file;
  if (spec_detail::to_bool(variable({"HF_HUB_OFFLINE"})).value_or(false)) {
    refuse("{}: is not in {}, and HF_HUB_OFFLINE forbids the download; unset that, or {}", name,
           cache.string(), kWayOut);
  }
  // Of several ranks, one downloads while the others wait here.
  const File lock = open_in_cache(cache / ".locks" / folder / "maskwright.lock", "ae");
  while (::flock(fileno(lock.get()), LOCK_EX) != 0 && errno == EINTR) {
  }
  if (cached_file(cache / folder).empty()) fetch(name, cache / folder);
  return cached_file(cache / folder);
}

}  // namespace maskwright
