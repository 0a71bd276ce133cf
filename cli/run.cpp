#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>

namespace maskwright::cli {

int run(int argc, char** argv, const std::function<void(CLI::App&)>& describe) {
  CLI::App app;
  try {
    app.set_version_flag("--version", MASKWRIGHT_VERSION);
    describe(app);
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  } catch (const std::exception& error) {
    log_line(LogLevel::kError, error.what());
    return 1;
  }
}

}  // namespace maskwright::cli
