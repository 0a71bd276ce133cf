#include <netdb.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/train/run/ranks.h>

namespace maskwright {
namespace {

constexpr const char* kMeetingFile = "MASKWRIGHT_MEETING_FILE";
constexpr auto kGrace = std::chrono::seconds(2);  // For other ranks to say what they saw.

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<int> number(const char* name) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  int value = 0;
  // Slurm writes counts such as "4(x2)", of which the start is what we need.
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) {
    refuse("the environment variable {} is '{}', not a number", name, text);
  }
  return value;
}

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> result;
  for (std::string& word : words) result.push_back(word.data());
  result.push_back(nullptr);
  return result;
}

pid_t start_rank(const Ranks& ranks, int rank) {
  std::vector<std::string> arguments;
  std::istringstream command(read_file("/proc/self/cmdline"));
  for (std::string word; std::getline(command, word, '\0');) arguments.push_back(word);
  // Of two entries with one name, getenv finds the first.
  std::vector<std::string> variables{
      fmt::format("RANK={}", rank), fmt::format("LOCAL_RANK={}", rank),
      fmt::format("WORLD_SIZE={}", ranks.size), fmt::format("LOCAL_WORLD_SIZE={}", ranks.size),
      fmt::format("{}={}", kMeetingFile, ranks.meeting_file.string())};
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  const std::vector<char*> argv = pointers(arguments);
  const std::vector<char*> envp = pointers(variables);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a rank");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) execve("/proc/self/exe", argv.data(), envp.data());
  _exit(1);
}

}  // namespace

void check_children(const Ranks& ranks) {
  for (size_t i = 0; i < ranks.children.size(); ++i) {
    siginfo_t end{};
    waitid(P_PID, ranks.children[i], &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == 0) continue;
    throw std::runtime_error(fmt::format("rank {} ended while it was starting, {}", i + 1,
                                         end.si_code == CLD_EXITED
                                             ? fmt::format("with exit status {}", end.si_status)
                                             : fmt::format("by signal {}", end.si_status)));
  }
}

std::string address_towards(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), "9", &wanted, &found); failure != 0) {
    throw std::runtime_error(fmt::format("{}: {}", host, gai_strerror(failure)));
  }
  std::array<char, NI_MAXHOST> address{};
  for (const addrinfo* peer = found; peer != nullptr && address[0] == 0; peer = peer->ai_next) {
    const int probe = socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sockaddr_storage storage{};
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    if (connect(probe, peer->ai_addr, peer->ai_addrlen) == 0 &&
        getsockname(probe, own, &length) == 0) {
      getnameinfo(own, length, address.data(), address.size(), nullptr, 0, NI_NUMERICHOST);
    }
    close(probe);
  }
  freeaddrinfo(found);
  if (address[0] == 0) throw std::runtime_error(fmt::format("there is no route to {}", host));
  return address.data();
}

std::string first_host(const std::string& node_list) {
  std::string host;
  for (size_t i = 0; i < node_list.size() && node_list[i] != ','; ++i) {
    if (node_list[i] != '[') {
      host += node_list[i];
      continue;
    }
    host += node_list.substr(i + 1, node_list.find_first_of(",-]", i) - i - 1);
    i = std::min(node_list.find(']', i), node_list.size());
  }
  return host;
}

Ranks ranks_from_environment() {
  Ranks ranks;
  ranks.host = variable("MASTER_ADDR");
  if (const std::optional<int> size = number("WORLD_SIZE")) {
    ranks.size = *size;
    ranks.rank = number("RANK").value_or(number("SLURM_PROCID").value_or(0));
    ranks.local_rank = number("LOCAL_RANK").value_or(number("SLURM_LOCALID").value_or(ranks.rank));
    ranks.local_size = number("LOCAL_WORLD_SIZE").value_or(1);
    ranks.port = number("MASTER_PORT").value_or(29500);
    ranks.meeting_file = variable(kMeetingFile);
    ranks.launcher_serves = variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
    ranks.attempt = variable("TORCHELASTIC_RESTART_COUNT");
  } else if (const int tasks = number("SLURM_STEP_NUM_TASKS").value_or(1); tasks > 1) {
    // Not SLURM_NTASKS, which a batch script's single process also sees.
    ranks.size = tasks;
    ranks.rank = number("SLURM_PROCID").value_or(0);
    ranks.local_rank = number("SLURM_LOCALID").value_or(0);
    ranks.local_size = number("SLURM_STEP_TASKS_PER_NODE").value_or(1);
    if (ranks.host.empty()) ranks.host = first_host(variable("SLURM_STEP_NODELIST"));
    ranks.port = number("MASTER_PORT").value_or(20000 + number("SLURM_JOB_ID").value_or(0) % 10000);
  } else {
    return ranks;
  }
  ranks.grouped = true;
  if (ranks.rank < 0 || ranks.rank >= ranks.size || ranks.local_rank < 0 || ranks.local_size < 1) {
    refuse("the environment names rank {} of {}; check RANK and WORLD_SIZE", ranks.rank,
           ranks.size);
  }
  if (ranks.size > 1 && ranks.host.empty() && ranks.meeting_file.empty()) {
    refuse("WORLD_SIZE is {}, but MASTER_ADDR does not say where rank 0 runs", ranks.size);
  }
  return ranks;
}

LocalRanks::LocalRanks(int size) {
  std::string folder = std::filesystem::temp_directory_path() / "maskwright-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), folder);
  }
  ranks_ = {.grouped = true, .size = size, .local_size = size, .meeting_file = folder + "/ranks"};
  for (int rank = 1; rank < size; ++rank) ranks_.children.push_back(start_rank(ranks_, rank));
}

LocalRanks::~LocalRanks() {
  const bool failing = std::uncaught_exceptions() > 0;
  const auto deadline = std::chrono::steady_clock::now() + kGrace;
  for (const pid_t child : ranks_.children) {
    while (waitpid(child, nullptr, WNOHANG) == 0) {
      if (failing && std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  std::error_code ignored;
  std::filesystem::remove_all(ranks_.meeting_file.parent_path(), ignored);
}

}  // namespace maskwright
