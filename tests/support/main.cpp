#define CATCH_CONFIG_RUNNER
#include "catch.h"

int main(int argc, char** argv) {
  const int failures = Catch::Session().run(argc, argv);
  if (failures > 0) return 1;
  return maskwright::testing::has_skipped ? 77 : 0;
}
