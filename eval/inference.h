#pragma once

#include <maskwright/runtime/predict.h>
