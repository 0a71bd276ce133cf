#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <system_error>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/train/run/run_folder.h>

namespace maskwright {
namespace fs = std::filesystem;

namespace {

constexpr std::string_view kStepPrefix = "step-";
constexpr const char* kSpecKind = "spec";

bool is_metrics_log(std::string_view text) {
  constexpr std::string_view kStart = "{\"step\":";
  return text.starts_with(kStart) && text.substr(kStart.size()).find_first_of("0123456789") == 0;
}

/// Release 0.1 wrote every key, and no comment.
bool is_unsealed_spec(std::string_view text) {
  return text.starts_with("version: 1\ntask: ") && text.find("\n  peer_timeout: ") != text.npos &&
         text.find('#') == text.npos;
}

/// A damaged file is taken to be one.
bool may_be_checkpoint(const fs::path& file) {
  try {
    (void)read_checkpoint_header(file);
  } catch (const DamagedFile&) {
    return true;
  } catch (const InputError&) {
    return false;
  }
  return true;
}

}  // namespace

fs::path RunFolder::earlier(int64_t step) const {
  return earlier() / fmt::format("{}{:08}.safetensors", kStepPrefix, step);
}

std::map<int64_t, fs::path, std::greater<>> RunFolder::earlier_files() const {
  std::map<int64_t, fs::path, std::greater<>> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(earlier(), ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kStepPrefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
    if (entry.path() == earlier(step)) files[step] = entry.path();
  }
  return files;
}

std::optional<RunFolder::Saved> RunFolder::read_last() const {
  std::vector<fs::path> candidates;
  if (fs::exists(last())) candidates.push_back(last());
  for (const auto& [step, file] : earlier_files()) candidates.push_back(file);
  std::string damage;
  for (const fs::path& file : candidates) {
    try {
      Saved saved{file, read_checkpoint(file)};
      if (file != last()) {
        log_warning("{}; resuming from {} instead",
                    damage.empty() ? last().string() + ": is missing" : damage, file.string());
      }
      return saved;
    } catch (const DamagedFile& fault) {
      if (damage.empty()) damage = fault.what();
    }
  }
  const bool has_best = fs::exists(best());
  if (damage.empty() && !has_best) return std::nullopt;
  refuse("{}; there is no sound checkpoint to resume from, so train into another folder{}",
         damage.empty() ? best().string() + ": a new run would overwrite it" : damage,
         has_best ? ", with model.pretrained=" + best().string() : "");
}

void RunFolder::check_files(const Spec& given) const {
  Origins inputs = origins_of(given);
  inputs.files.insert(inputs.files.end(), {given.model.pretrained, given.train.distill.teacher});
  OutputGuard guard(std::move(inputs));
  guard.check_derived(metrics(), is_metrics_log);
  guard.check_derived(report(), is_report);
  std::vector<fs::path> checkpoints{last(), best()};
  for (const auto& [step, file] : earlier_files()) checkpoints.push_back(file);
  for (const fs::path& file : checkpoints) {
    guard.check_derived(file,
                        [&](std::string_view /*contents*/) { return may_be_checkpoint(file); });
  }
  // In a run that has started, `write_spec` leaves the user's alone.
  if (!fs::exists(metrics()) && !fs::exists(last()))
    guard.check_derived(spec(), sealed_as(kSpecKind));
}

void RunFolder::write_spec(const Spec& resolved) const {
  if (OutputGuard(origins_of(resolved))
          .may_replace(spec(), sealed_as(kSpecKind, is_unsealed_spec))) {
    write_file(spec(), sealed(to_yaml(resolved) + "# ", kSpecKind, "\n"));
  } else {
    log_info("{} stays as it is; `maskwright spec {}` prints this run's", spec().string(),
             last().string());
  }
}

FolderLock::FolderLock(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse("{}: cannot make the run folder: {}", folder.string(), error.message());
  descriptor_ = ::open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    refuse("{}: cannot write: {}", folder.string(), std::generic_category().message(errno));
  }
  // Any other failure is a file system without locks, which is no reason not to train.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    refuse("{}: another process is training in this folder; stop it, or choose another folder",
           folder.string());
  }
  // With the lock, no live process can own these, even if its id has been given out again.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".partial") && (name.starts_with(".last.") || name.starts_with(".best."))) {
      fs::remove(entry.path(), error);
    }
  }
}

FolderLock::~FolderLock() { ::close(descriptor_); }

}  // namespace maskwright
