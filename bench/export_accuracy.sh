#!/usr/bin/env bash
# bench/export_accuracy.sh CHECKPOINT [key=value ...]
#
# Scores a checkpoint and its FP32, FP16 and INT8 exports on the validation set, and prints a table.
# The overrides go to `evaluate`. MASKWRIGHT names the program; CAL_IMAGE_DIR, the images for INT8;
# GRAPH, the kind of graph.
set -euo pipefail

checkpoint=${1:?usage: bench/export_accuracy.sh CHECKPOINT [key=value ...]}
shift
maskwright=${MASKWRIGHT:-maskwright}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# In FP32, since a GPU would otherwise score the checkpoint in bf16.
"$maskwright" evaluate -m "$checkpoint" --json "$scratch/checkpoint.json" precision=fp32 "$@" >&2
for type in fp32 fp16 int8; do
  "$maskwright" export -m "$checkpoint" -o "$scratch/$type.onnx" --data_type "$type" \
    --graph "${GRAPH:-standard}" ${CAL_IMAGE_DIR:+--cal_image_dir "$CAL_IMAGE_DIR"}
  "$maskwright" evaluate -m "$scratch/$type.onnx" --json "$scratch/$type.json" "$@" >&2
done

python3 - "$scratch" <<'EOF'
import json
import sys
from pathlib import Path

names = ["checkpoint", "fp32", "fp16", "int8"]
scores = {name: json.loads(Path(sys.argv[1], name + ".json").read_text()) for name in names}
reference = scores["checkpoint"]
metrics = [key for key in ("AP", "mask_AP", "mean_iou", "foreground_dice") if key in reference]
print("| model |", " | ".join(f"{key} | change" for key in metrics), "|")
print("| --- |" + " ---: |" * 2 * len(metrics))
for name, score in scores.items():
    cells = (f"{100 * score[k]:.2f} | {100 * (score[k] - reference[k]):+.2f}" for k in metrics)
    print(f"| {name} |", " | ".join(cells), "|")
EOF
