"""Probing, transfer, PCA, steering, patching and the logit lens, on true and false statements.

python geometry_of_truth.py MODEL cities.csv neg_cities.csv figure.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import truthpath

model = truthpath.Model(sys.argv[1])
plain, negated = (pd.read_csv(path).head(600) for path in sys.argv[2:4])
x, y = model.activations(plain.statement), model.activations(negated.statement)
probes = truthpath.probe(x, plain.label, groups=plain.statement.str.split(" is ").str[0])
layer, transfer = probes.best_layer, probes.transfer(y, negated.label)
figure, ((a, b, c), (d, e, f)) = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
a.plot(np.c_[probes.auroc, transfer.auroc], label=["held out", "negated"])
a.set(title="Probes and their transfer", xlabel="layer", ylabel="AUROC")

centred = x[:, layer] - x[:, layer].mean(0)
b.scatter(*(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T).T, c=plain.label, s=6, cmap="bwr_r")
b.set(title=f"PCA at layer {layer}; true statements are blue", xlabel="PC 1", ylabel="PC 2")

scales, wrong = np.linspace(-2, 2, 9), plain.statement[plain.label == 0].head(20)
pushes = [[truthpath.Add(scale * probes.mean_difference[layer // 2], layer // 2)] for scale in scales]
steered = np.mean([model.activations(text, layers=layer, edits=pushes) for text in wrong], 0)
c.plot(scales, steered @ probes.weights[layer] + probes.bias[layer])
c.set(title=f"Steering false statements at layer {layer // 2}", xlabel="differences of the means added", ylabel=f"logit of layer {layer}'s probe")

clean, corrupt = "The city of Rome is in", "The city of Oslo is in"
right, other = model.logits([clean, corrupt]).argmax(1)
source = model.activations(clean, positions="all")
sweep = [[truthpath.Replace(source[at, depth], depth, positions=at)] for depth in range(model.layers) for at in range(-min(len(source), len(model.ids(corrupt))), 0)]
patched = model.logits(corrupt, edits=sweep)
image = d.imshow((patched[:, right] - patched[:, other]).reshape(model.layers, -1).T, aspect="auto")
d.set(title="Patching Rome into Oslo", xlabel="layer", yticks=range(len(sweep) // model.layers), yticklabels=model.tokens(corrupt)[-len(sweep) // model.layers :])
figure.colorbar(image, label="logit difference")

lens = model.logits(clean, layers=range(model.layers))
e.semilogy(1 + (lens > lens[:, [right]]).sum(1))
e.set(title=f'Logit lens: "{clean}"', xlabel="layer", ylabel="rank of the final answer")
f.remove()
a.legend()
figure.savefig(sys.argv[4], dpi=80)
