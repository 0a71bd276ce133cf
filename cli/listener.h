#pragma once

#include <maskwright/train/train.h>

// `train --listener FD` tells the program that started it how the run goes, as lines of JSON on a
// socket. The Python package's callback listens there.
namespace maskwright::cli {

/// Waits for the listener's answer, and gives whether the run is to go on. It is not once the
/// listener has gone.
[[nodiscard]] bool tell(int socket, const Progress& progress);

void tell(int socket, const TrainResult& result);

}  // namespace maskwright::cli
