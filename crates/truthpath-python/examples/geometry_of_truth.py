"""python geometry_of_truth.py MODEL cities.csv neg_cities.csv figure.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import truthpath
from truthpath import Add, Replace

model = truthpath.Model(sys.argv[1])
plain, negated = (pd.read_csv(path).head(400) for path in sys.argv[2:4])
figure, axes = plt.subplot_mosaic("aabbcc;dddeee", figsize=(13, 8), layout="constrained")

x, x_negated = model.activations(plain.statement), model.activations(negated.statement)
cities, cities_negated = (table.statement.str.split(" is ").str[0] for table in [plain, negated])
probes = truthpath.probe(x, plain.label, groups=cities)
transfer, layer = probes.transfer(x_negated, negated.label, groups=cities_negated), probes.best_index
axes["a"].legend(axes["a"].plot(np.c_[probes.auroc, transfer.auroc]), ["held out", "negated"])
axes["a"].set(title="Probes and their transfer", xlabel="layer", ylabel="AUROC")

components = np.linalg.svd(x[:, layer] - x[:, layer].mean(0), full_matrices=False).U
axes["b"].scatter(components[:, 0], components[:, 1], c=plain.label, s=6, cmap="bwr_r")
axes["b"].set(title=f"PCA at layer {layer}; true is blue", xlabel="PC 1", ylabel="PC 2")

scales, early = np.linspace(0, 2, 5), max(layer - 3, 0)
pushes = [[Add(scale * probes.mean_difference[early], early, positions=-1)] for scale in scales]
steered = np.mean([model.activations(text, edits=pushes) for text in plain.statement[plain.label == 0][:20]], 0)
axes["c"].plot(scales, steered[:, layer] @ probes.weights[layer] + probes.bias[layer], "o-")
axes["c"].set(title=f"Steering false statements at layer {early}", xlabel="push", ylabel=f"logit of probe {layer}")

clean, corrupt = "The capital of Italy is the city of", "The capital of Spain is the city of"
(right, other), source = model.logits([clean, corrupt]).argmax(1), model.activations(clean, positions="all")
tokens = model.tokens(corrupt)[-len(source) :]
sweep = [[Replace(source[at, n], n, positions=at)] for at in range(-len(tokens), 0) for n in range(model.layers)]
patched = model.logits(corrupt, edits=sweep).reshape(len(tokens), model.layers, -1)
figure.colorbar(axes["d"].imshow(patched[..., right] - patched[..., other], aspect="auto"), label="logit difference")
axes["d"].set(title="Patching Italy into Spain", xlabel="layer", yticks=range(len(tokens)), yticklabels=tokens)

lens = model.logits(clean, layers=range(model.layers))
axes["e"].semilogy(1 + (lens > lens[:, [right]]).sum(1))
axes["e"].set(title=f'Logit lens after "{clean}"', xlabel="layer", ylabel="rank of the final answer")
figure.savefig(sys.argv[4], dpi=80)
