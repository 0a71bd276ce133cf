#pragma once

#include <maskwright/runtime/onnx_predictor.h>
