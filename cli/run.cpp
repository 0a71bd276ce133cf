#include <cstdio>
#include <filesystem>
#include <iostream>
#include <set>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/train/run/signals.h>

namespace maskwright::cli {
namespace {

/// The arguments, last first as CLI11 takes them. Some of TAO's flags have several letters after
/// one dash, which CLI11 cannot declare: verbs declare them with two, and here they get the second.
std::vector<std::string> arguments_of(int argc, char** argv) {
  static const std::set<std::string> kOneDash{"-pth", "-eq", "-pg", "-nf", "-el", "-np"};
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    const std::string argument = argv[i];
    const bool one_dash = kOneDash.contains(argument.substr(0, argument.find('=')));
    arguments.push_back(one_dash ? "-" + argument : argument);
  }
  return arguments;
}

}  // namespace

int run(int argc, char** argv, const std::function<void(CLI::App&)>& describe) {
  report_failed_writes();
  CLI::App app("", std::filesystem::path(argv[0]).filename());
  try {
    app.set_version_flag("--version", MASKWRIGHT_VERSION);
    describe(app);
    try {
      app.parse(arguments_of(argc, argv));
    } catch (const CLI::Success& help) {
      app.exit(help);
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the standard output");
    }
    return 0;
  } catch (const CLI::ParseError& error) {
    std::cerr << printable(error.what()) << "\nRun with --help for more information.\n";
    return 2;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  } catch (const std::exception& error) {
    log_line(LogLevel::kError, cause_of(error));
    return 1;
  }
}

}  // namespace maskwright::cli
