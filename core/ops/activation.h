#pragma once

namespace maskwright {

enum class Activation { kNone, kRelu, kSilu, kSigmoid };

}  // namespace maskwright
