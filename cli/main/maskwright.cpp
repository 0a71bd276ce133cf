#include <maskwright/cli/verbs.h>

int main(int argc, char** argv) {
  using namespace maskwright::cli;
  return run(argc, argv, [](CLI::App& app) {
    app.description("Trains, evaluates, prunes and exports Mask R-CNN and UNet.");
    app.require_subcommand(1);
    describe_train(*app.add_subcommand("train"));
    describe_evaluate(*app.add_subcommand("evaluate"));
    describe_score(*app.add_subcommand("score"));
    describe_inference(*app.add_subcommand("inference"));
    describe_dataset_convert(*app.add_subcommand("dataset_convert"));
    describe_check(*app.add_subcommand("check"));
    describe_spec(*app.add_subcommand("spec"));
    describe_shapes(*app.add_subcommand("shapes"));
    describe_prune(*app.add_subcommand("prune"));
    describe_export(*app.add_subcommand("export"));
    describe_bench(*app.add_subcommand("bench"));
    describe_tao_deploy(*app.add_subcommand("deploy"));
    describe_tao_mask_rcnn(*app.add_subcommand("mask_rcnn"));
    describe_tao_unet(*app.add_subcommand("unet"));
    describe_tao_model(*app.add_subcommand("model"));
  });
}
