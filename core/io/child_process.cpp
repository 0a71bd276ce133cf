#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include <maskwright/core/io/child_process.h>

namespace maskwright {
namespace {

void close_end(int& descriptor) {
  if (descriptor >= 0) ::close(std::exchange(descriptor, -1));
}

bool try_again() { return errno == EAGAIN || errno == EINTR; }

/// A closed pipe fails the write, and raises no signal in the program that has called us.
ssize_t write_quietly(int descriptor, std::string_view bytes) {
  sigset_t broken_pipe, before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
  const int cause = errno;
  constexpr timespec kAtOnce{};
  if (written < std::ssize(bytes)) ::sigtimedwait(&broken_pipe, nullptr, &kAtOnce);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  return written;
}

/// A program that ignores SIGCHLD gets no status, and then it is 0.
int wait_for_end(pid_t id) {
  int status = 0;
  while (::waitpid(id, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

}  // namespace

ChildProcess::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  from = ends[0];
  to = ends[1];
}

ChildProcess::Pipe::~Pipe() {
  close_end(from);
  close_end(to);
}

ChildProcess::ChildProcess(std::vector<std::string> command, Log log) : log_(std::move(log)) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input_.from, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, output_.to, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, errors_.to, STDERR_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int fault = ::posix_spawnp(&id_, words[0], &files, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (fault != 0) throw std::system_error(fault, std::generic_category(), command[0]);

  for (int* theirs : {&input_.from, &output_.to, &errors_.to}) close_end(*theirs);
  for (const int ours : {input_.to, output_.from, errors_.from}) ::fcntl(ours, F_SETFL, O_NONBLOCK);
  for (const int ours : {input_.to, output_.from}) ::fcntl(ours, F_SETPIPE_SZ, 1 << 20);
}

ChildProcess::~ChildProcess() {
  if (id_ == 0) return;
  ::kill(-id_, SIGKILL);
  wait_for_end(id_);
}

void ChildProcess::take_log() {
  std::array<char, 4096> bytes{};
  while (errors_.from >= 0) {
    const ssize_t count = ::read(errors_.from, bytes.data(), bytes.size());
    if (count < 0 && try_again()) return;
    if (count <= 0) return close_end(errors_.from);
    for (const char c : std::string_view(bytes.data(), count)) {
      if (c == '\n') {
        log_(std::exchange(line_, {}));
      } else {
        line_ += c;
      }
    }
  }
}

/// Reads the log meanwhile, as the program would stall once that pipe is full.
void ChildProcess::wait_for(int descriptor, short event) {
  std::array<pollfd, 2> watched{{{errors_.from, POLLIN, 0}, {descriptor, event, 0}}};
  ::poll(watched.data(), watched.size(), -1);
  if (watched[0].revents != 0) take_log();
}

size_t ChildProcess::read(std::span<char> bytes) {
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = ::read(output_.from, &bytes[filled], bytes.size() - filled);
    if (count > 0) {
      filled += count;
    } else if (count < 0 && try_again()) {
      wait_for(output_.from, POLLIN);
    } else {
      break;
    }
  }
  take_log();
  return filled;
}

bool ChildProcess::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write_quietly(input_.to, bytes);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (try_again()) {
      wait_for(input_.to, POLLOUT);
    } else {
      return false;
    }
  }
  return true;
}

bool ChildProcess::finish() {
  if (id_ == 0) return false;
  close_end(input_.to);
  close_end(output_.from);
  while (errors_.from >= 0) wait_for(-1, 0);
  return wait_for_end(std::exchange(id_, 0)) == 0;
}

}  // namespace maskwright
