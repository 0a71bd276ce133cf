#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/export/onnx/engine.h>

namespace maskwright::exporting {
namespace {

using Command = std::vector<std::string>;

/// Runs a program, without a shell, and tells whether it succeeded; empty if there is none.
std::optional<bool> run(Command command, int output) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return {};
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

std::optional<std::string> help_of(const std::string& program) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), "no temporary file");
  if (!run({program, "--help"}, fileno(file.get())).has_value()) return {};
  std::string text(lseek(fileno(file.get()), 0, SEEK_END), ' ');
  std::rewind(file.get());
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  return text;
}

/// TensorRT 8 chooses each layer's precision itself, so it must be told what to keep in FP32.
Command trtexec(const std::string& program, const OnnxModel& model, const ExportOptions& options,
                const std::filesystem::path& engine, bool strongly_typed) {
  Command command{program, "--onnx=" + options.output.string(), "--saveEngine=" + engine.string(),
                  fmt::format("--memPoolSize=workspace:{}", options.engine.workspace_mib)};
  if (!model.free_input.empty()) {
    const auto shape = [&](const char* bound, int images) {
      // The quotes keep a colon in the name from ending it.
      return fmt::format("--{}Shapes='{}':{}x{}", bound, model.free_input, images,
                         fmt::join(model.image_shape, "x"));
    };
    command.insert(command.end(), {shape("min", 1), shape("opt", options.batch_size),
                                   shape("max", options.batch_size)});
  }
  if (options.data_type == DataType::kFp32) return command;
  if (strongly_typed) {
    command.emplace_back("--stronglyTyped");
    return command;
  }
  if (options.data_type == DataType::kInt8) command.emplace_back("--int8");
  if (!model.float_nodes.empty()) {
    command.insert(command.end(), {"--fp16", "--precisionConstraints=obey",
                                   fmt::format("--layerPrecisions={}:fp32",
                                               fmt::join(model.float_nodes, ":fp32,"))});
  }
  return command;
}

}  // namespace

void build_engine(const OnnxModel& model, const ExportOptions& options) {
  const std::filesystem::path& engine = options.engine.file;
  // JetPack and NVIDIA's packages leave trtexec off the PATH.
  for (const std::string program : {"trtexec", "/usr/src/tensorrt/bin/trtexec"}) {
    const std::optional<std::string> help = help_of(program);
    if (!help) continue;
    const bool strongly_typed = help->find("--stronglyTyped") != std::string::npos;
    const std::filesystem::path folder = std::filesystem::is_other(engine)
                                             ? std::filesystem::temp_directory_path()
                                             : std::filesystem::absolute(engine).parent_path();
    make_folder(folder);
    const std::filesystem::path partial = partial_name(folder);
    const Command command = trtexec(program, model, options, partial, strongly_typed);
    log_info("running {}", for_shell(command));
    if (!run(command, STDERR_FILENO).value_or(false)) {
      std::filesystem::remove(partial);
      throw std::runtime_error(
          fmt::format("trtexec could not build {}; its output is above", engine.string()));
    }
    link_file(partial, engine);
    std::filesystem::remove(partial);
    log_info("wrote {}", engine.string());
    return;
  }
  const auto show = [&](const char* advice, bool strongly_typed) {
    log_warning("{}", advice);
    const Command command = trtexec("trtexec", model, options, engine, strongly_typed);
    log_table("  " + printable(for_shell(command)), LogLevel::kWarning);
  };
  show("trtexec is not installed here. On the device that will run the model, run:", true);
  if (options.data_type != DataType::kFp32) show("or, with TensorRT 8:", false);
}

}  // namespace maskwright::exporting
