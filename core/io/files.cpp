#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <fstream>
#include <mutex>
#include <regex>
#include <set>
#include <sstream>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>

namespace maskwright {

namespace fs = std::filesystem;

namespace {

using Pieces = std::function<std::optional<std::string_view>()>;

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }

  int number;
};

struct RemovedAtEnd {
  ~RemovedAtEnd() { ::unlink(file.c_str()); }

  fs::path file;
};

[[noreturn]] void refuse_to_write(const fs::path& file, int cause = errno) {
  refuse("{}: cannot write: {}", file.string(), std::generic_category().message(cause));
}

void require(bool done, const fs::path& file) {
  const int cause = errno;
  if (done) return;
  throw std::system_error(cause, std::generic_category(), file.string() + ": cannot write");
}

bool is_own_descriptor(const fs::path& file) {
  std::error_code ignored;
  return fs::equivalent(file.parent_path(), "/proc/self/fd", ignored);
}

/// Where the links lead, even if nothing is there yet. /dev/stdout ends at /proc/self/fd/1.
fs::path final_target(const fs::path& file) {
  constexpr int kMostLinks = 40;
  fs::path target = fs::absolute(file);
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(target, ignored) && !is_own_descriptor(target); ++links) {
    if (links == kMostLinks) refuse_to_write(file, ELOOP);
    target = target.parent_path() / fs::read_symlink(target);
  }
  return target;
}

bool is_stream(const fs::path& target) {
  std::error_code ignored;
  return is_own_descriptor(target) || fs::is_other(target, ignored);
}

void write_pieces(int descriptor, const Pieces& next, const fs::path& file) {
  while (std::optional<std::string_view> piece = next()) {
    while (!piece->empty()) {
      const ssize_t written = ::write(descriptor, piece->data(), piece->size());
      require(written >= 0 || errno == EINTR, file);
      piece->remove_prefix(std::max<ssize_t>(written, 0));
    }
  }
}

Pieces one_after_another(std::span<const std::string_view> pieces) {
  return [pieces, index = size_t{0}]() mutable {
    return index < pieces.size() ? std::optional(pieces[index++]) : std::nullopt;
  };
}

void write_in_place(const fs::path& target, const Pieces& next, const fs::path& file) {
  std::fflush(stdout);
  // Opened anew, a redirected standard output would lose what it holds.
  const Descriptor output(is_own_descriptor(target)
                              ? ::dup(std::atoi(target.filename().c_str()))
                              : ::open(target.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (output.number < 0) refuse_to_write(file);
  write_pieces(output.number, next, file);
}

void move_into_place(const fs::path& partial, const fs::path& target, const fs::path& file) {
  if (std::rename(partial.c_str(), target.c_str()) != 0) {
    require(errno == EBUSY, file);  // A file that is mounted into a container.
    const MappedFile contents(partial, MappedFile::Access::kSequential);
    const std::string_view bytes = contents.bytes();
    write_in_place(target, one_after_another({&bytes, 1}), file);
  }
  ::fsync(Descriptor(::open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC)).number);
}

std::string this_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return fmt::format("{:08x}", crc32_of(name.data()));
}

/// Release 0.1 named them .NAME.PID.partial.
void remove_abandoned_partial_files(const fs::path& folder) {
  static const std::regex pattern(R"(\.(?:maskwright-(\w{8})-\d+|.+)\.(\d{1,9})\.partial)");
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    std::smatch parts;
    if (!name.ends_with(".partial") || !std::regex_match(name, parts, pattern)) continue;
    const pid_t writer = std::stoi(parts[2]);
    const bool ended = (!parts[1].matched || parts[1] == this_host()) &&
                       (writer == ::getpid() || (::kill(writer, 0) != 0 && errno == ESRCH));
    if (ended || entry.last_write_time(ignored) < long_ago) fs::remove(entry.path(), ignored);
  }
}

}  // namespace

std::string read_file(const fs::path& file) {
  std::error_code ignored;  // Opening the file reports what is wrong with its path.
  if (fs::is_directory(file, ignored)) refuse("{}: is a folder, not a file", file.string());
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse("{}: {}", file.string(), std::generic_category().message(errno));
  std::ostringstream contents;
  contents << stream.rdbuf();
  return std::move(contents).str();
}

std::vector<fs::path> read_path_list(const fs::path& file) {
  std::string text = read_file(file);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) {
    refuse("{}: is not UTF-8 text with one path a line", file.string());
  }
  std::ranges::replace(text, '\\', '/');
  std::ranges::replace(text, '\r', '\n');
  std::vector<fs::path> paths;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const size_t first = line.find_first_not_of(" \t\"");
    if (first == std::string::npos) continue;
    paths.push_back(file.parent_path() /
                    line.substr(first, line.find_last_not_of(" \t\"") + 1 - first));
  }
  return paths;
}

void write_file(const fs::path& file, const Pieces& next) {
  check_writable(file);
  const fs::path target = final_target(file);
  if (is_stream(target)) return write_in_place(target, next, file);
  const fs::path folder = target.parent_path();
  make_folder(folder);
  const RemovedAtEnd partial{partial_name(folder)};
  // A file without a name vanishes with a process that is killed. Not every file system has them.
  Descriptor output(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const bool nameless = output.number >= 0;
  if (!nameless) {
    output.number = ::open(partial.file.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (output.number < 0) refuse_to_write(file);
  write_pieces(output.number, next, file);
  if (struct stat old{}; ::stat(target.c_str(), &old) == 0) ::fchmod(output.number, old.st_mode);
  require(::fsync(output.number) == 0, file);
  const std::string own = fmt::format("/proc/self/fd/{}", output.number);
  require(!nameless || ::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, partial.file.c_str(),
                                AT_SYMLINK_FOLLOW) == 0,
          file);
  move_into_place(partial.file, target, file);
}

void write_file(const fs::path& file, std::span<const std::string_view> pieces) {
  write_file(file, one_after_another(pieces));
}

void write_file(const fs::path& file, std::string_view contents) {
  write_file(file, std::span<const std::string_view>(&contents, 1));
}

void link_file(const fs::path& file, const fs::path& name) {
  check_writable(name);
  const fs::path target = final_target(name);
  if (!is_stream(target)) {
    make_folder(target.parent_path());
    const RemovedAtEnd partial{partial_name(target.parent_path())};
    if (::link(final_target(file).c_str(), partial.file.c_str()) == 0) {
      return move_into_place(partial.file, target, name);
    }
  }
  write_file(name, MappedFile(file, MappedFile::Access::kSequential).bytes());
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse("{}: cannot make this folder: {}", folder.string(), error.message());
}

void check_writable(const fs::path& file) {
  if (file.empty()) refuse("a file to write has no name");
  const fs::path target = final_target(file);
  std::error_code ignored;
  if (!target.has_filename() || fs::is_directory(target, ignored)) {
    refuse("{}: is a folder; name a file to write", file.string());
  }
  if (is_own_descriptor(target)) return;
  // The file if it is there, or else the first of its folders that is.
  for (fs::path place = target; ::faccessat(AT_FDCWD, place.c_str(), W_OK, AT_EACCESS) != 0;
       place = place.parent_path()) {
    if (errno != ENOENT || !place.has_relative_path()) refuse_to_write(file);
  }
}

fs::path fit_name(fs::path file) {
  const std::string name = file.filename();
  if (name.size() <= NAME_MAX) return file;
  const auto character_at = [&](size_t at) {
    while (at > 0 && (static_cast<uint8_t>(name[at]) & 0xc0U) == 0x80) --at;
    return at;
  };
  return file.replace_filename(fmt::format("{}~{:08x}~{}", name.substr(0, character_at(190)),
                                           crc32_of(name),
                                           name.substr(character_at(name.size() - 40))));
}

fs::path partial_name(const fs::path& folder) {
  static std::mutex mutex;
  static std::set<fs::path> cleared;
  static uint64_t count = 0;
  const std::lock_guard lock(mutex);
  if (cleared.insert(fs::weakly_canonical(folder)).second) remove_abandoned_partial_files(folder);
  return folder / fmt::format(".maskwright-{}-{}.{}.partial", this_host(), ++count, ::getpid());
}

}  // namespace maskwright
