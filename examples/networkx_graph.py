"""Embed a NetworkX graph: who went to which social event (Davis, Gardner and Gardner, 1941)."""

import networkx as nx

import pathemb

network = nx.davis_southern_women_graph()
for _, attributes in network.nodes(data=True):
    attributes["type"] = "Event" if attributes["bipartite"] == 1 else "Woman"

model = pathemb.train(pathemb.load(network), dim=16)
pathemb.write(model, network)

print(network.nodes["Evelyn Jefferson"]["embedding"])
for name, cosine in model.similar("Woman", "Evelyn Jefferson", k=3):
    print(f"{cosine:.2f}  {name}")
