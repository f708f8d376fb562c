"""Finds the sentences that best match each query, and prints their cosine similarities.

The script also runs on sentence-transformers, with only the import changed.
"""

from kiln import SentenceTransformer, util

CORPUS = [
    "The kiln must cool for a full day before it is opened.",
    "Porcelain is fired at a higher temperature than earthenware.",
    "A glaze melts into a thin layer of glass.",
    "The night train to Vienna leaves from platform four.",
    "Tickets are cheaper if you book a month ahead.",
    "Sourdough needs a starter, flour, water and salt.",
    "Let the loaf rest before you slice it.",
    "The compiler fuses operators to save memory traffic.",
    "A cache miss costs hundreds of cycles.",
]
QUERIES = ["How hot does pottery get?", "Travelling by rail", "Why is my program slow?"]

model = SentenceTransformer("all-MiniLM-L6-v2")
corpus_embeddings = model.encode_document(CORPUS, convert_to_tensor=True)

# One query at a time, with the model's own similarity function.
for query in QUERIES:
    query_embedding = model.encode_query(query, convert_to_tensor=True)
    scores, indices = model.similarity(query_embedding, corpus_embeddings)[0].topk(3)
    print(query)
    for score, index in zip(scores, indices, strict=True):
        print(f"  {score:.6f} {CORPUS[index]}")

# All queries at once. `semantic_search` works through a large corpus in chunks.
query_embeddings = model.encode_query(QUERIES, convert_to_tensor=True)
results = util.semantic_search(query_embeddings, corpus_embeddings, top_k=1)
for query, [hit] in zip(QUERIES, results, strict=True):
    print(f"{query} {hit['score']:.6f} {CORPUS[hit['corpus_id']]}")
