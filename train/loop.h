#pragma once

#include <maskwright/models/model.h>
#include <maskwright/train/group.h>
#include <maskwright/train/run/log/monitor.h>

namespace maskwright {

/// Trains `model`, which is on its device, from where `plan.state` stands to the end or to a stop.
/// Only rank 0 has a `monitor`, and only it writes.
void run_loop(Plan& plan, Model& model, Model* teacher, Group& group, Monitor* monitor);

}  // namespace maskwright
