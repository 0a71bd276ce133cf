#include <maskwright/cli/verbs.h>

int main(int argc, char** argv) {
  return maskwright::cli::run(argc, argv, maskwright::cli::describe_score);
}
