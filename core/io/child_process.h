#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace maskwright {

/// Another program, with pipes for its standard input, output and error. There is no shell. It has
/// a process group of its own, so that Ctrl-C leaves it to us to end it in good order.
class ChildProcess {
 public:
  /// Told each line of its standard error, during the calls below.
  using Log = std::function<void(const std::string& line)>;

  /// Looks `command[0]` up on PATH. Throws a std::system_error if it cannot be started.
  ChildProcess(std::vector<std::string> command, Log log);
  /// Kills it, unless it has finished.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Fills `bytes` from its output, and gives how many there were: fewer only at the end.
  [[nodiscard]] size_t read(std::span<char> bytes);

  /// False if it takes no more.
  [[nodiscard]] bool write(std::string_view bytes);

  /// Closes its input and output, and waits for it. True if it ended with status 0.
  bool finish();

 private:
  struct Pipe {
    Pipe();
    ~Pipe();
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;

    int from = -1;  // The end to read.
    int to = -1;
  };

  void wait_for(int descriptor, short event);
  void take_log();

  Pipe input_, output_, errors_;
  Log log_;
  std::string line_;
  pid_t id_ = 0;
};

}  // namespace maskwright
