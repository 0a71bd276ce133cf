#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <maskwright/core/log.h>
#include <maskwright/train/run/run_folder.h>

namespace maskwright {
namespace fs = std::filesystem;

std::optional<Checkpoint> RunFolder::read_last() const {
  const std::string cure = fmt::format("copy a file from {} to {}, or train into another folder",
                                       earlier().string(), last().string());
  if (!fs::exists(last())) {
    if (!fs::exists(best())) return std::nullopt;
    refuse("{}: a new run would overwrite it, and there is no {} to resume; {}", best().string(),
           last().filename().string(), cure);
  }
  try {
    return read_checkpoint(last());
  } catch (const InputError& error) {
    refuse("{}; {}", error.what(), cure);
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
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".partial") && (name.starts_with(".last.") || name.starts_with(".best."))) {
      fs::remove(entry.path(), error);
    }
  }
}

FolderLock::~FolderLock() { ::close(descriptor_); }

}  // namespace maskwright
