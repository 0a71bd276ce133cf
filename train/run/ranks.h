#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace maskwright {

/// This process's place in a run, and where the ranks meet.
struct Ranks {
  bool grouped = false;  // A launcher started it: collectives run even if it is the only rank.
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // On this machine.
  int local_size = 1;
  std::filesystem::path meeting_file;  // Ranks that we started meet in a file, not at a port.
  std::string host;
  int port = 0;
  bool launcher_serves = false;  // torchrun already listens there; otherwise rank 0 does.
  std::string attempt;           // Tells torchrun's restarts apart, which share one store.
  std::vector<pid_t> children;   // The ranks from 1 on, if this process started them.
};

/// From the variables of torchrun, of Slurm's srun or of `LocalRanks`.
[[nodiscard]] Ranks ranks_from_environment();

/// Throws if one of `ranks.children` has ended.
void check_children(const Ranks& ranks);

/// This machine's address on the route to `host`. It sends nothing.
[[nodiscard]] std::string address_towards(const std::string& host);

[[nodiscard]] inline bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

/// The first host of a Slurm list such as "gpu[07-09,12],head".
[[nodiscard]] std::string first_host(const std::string& node_list);

/// Starts this program again, with the same arguments, as ranks 1 to `size` - 1. They end when the
/// calling thread does, at the latest.
class LocalRanks {
 public:
  explicit LocalRanks(int size);
  /// Waits for them; if an exception is on its way, only briefly, and then ends them.
  ~LocalRanks();
  LocalRanks(const LocalRanks&) = delete;
  LocalRanks& operator=(const LocalRanks&) = delete;

  /// The place of the calling process, which is rank 0.
  [[nodiscard]] const Ranks& ranks() const { return ranks_; }

 private:
  Ranks ranks_;
};

}  // namespace maskwright
