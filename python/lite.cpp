// What the wheel's `maskwright` command starts where torch is not installed.
#include <maskwright/cli/verbs.h>

int main(int argc, char** argv) {
  using namespace maskwright::cli;
  return run(argc, argv, [](CLI::App& app) {
    app.description("Runs exported models. All else needs torch, which is not installed.");
    app.require_subcommand(1);
    describe_inference(*app.add_subcommand("inference"));
    describe_evaluate(*app.add_subcommand("evaluate"));
    describe_score(*app.add_subcommand("score"));
  });
}
