#include <maskwright/core/predictor_entry.h>
#include <maskwright/models/model_predictor.h>

maskwright::Predictor* maskwright_make_predictor(const maskwright::Checkpoint& checkpoint,
                                                 int batch_size) {
  return maskwright::make_predictor(checkpoint, batch_size).release();
}
