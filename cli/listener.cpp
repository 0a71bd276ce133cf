#include <nlohmann/json.hpp>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include <maskwright/cli/listener.h>

namespace maskwright::cli {
namespace {

bool send_line(int socket, const nlohmann::json& json) {
  const std::string line = json.dump() + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

}  // namespace

// A path need not be UTF-8, so the lines hold only the names that we give to files.

bool tell(int socket, const Progress& progress) {
  constexpr std::array kKinds{"training", "evaluation", "checkpoint"};
  if (!send_line(socket, {{"kind", kKinds.at(static_cast<size_t>(progress.kind))},
                          {"step", progress.step},
                          {"steps", progress.steps},
                          {"steps_per_epoch", progress.steps_per_epoch},
                          {"seconds_left", progress.seconds_left},
                          {"values", progress.values},
                          {"checkpoint", progress.checkpoint.filename().string()}})) {
    return false;
  }
  char answer = 0;
  while (::recv(socket, &answer, 1, 0) < 0 && errno == EINTR) continue;
  return answer == 'y';
}

void tell(int socket, const TrainResult& result) {
  send_line(socket, {{"kind", "result"},
                     {"step", result.step},
                     {"finished", result.finished},
                     {"last", result.last.filename().string()},
                     {"best", result.best.filename().string()},
                     {"figures", result.figures}});
}

}  // namespace maskwright::cli
