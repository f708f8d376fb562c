"""Retrieves passages with an embedding model, and reranks them with a cross-encoder.

The script also runs on sentence-transformers, with only the import changed.
"""

from kiln import CrossEncoder, SentenceTransformer, util

PASSAGES = [
    "Earthenware is fired at about 1,000 degrees Celsius, and stays porous unless it is glazed.",
    "Porcelain is fired at up to 1,400 degrees Celsius, which makes it white and translucent.",
    "The first European porcelain was made in Meissen, near Dresden, early in the 18th century.",
    "A potter's wheel spins the clay, so that the hands can pull it into a round shape.",
    "Bread is baked at about 230 degrees Celsius, with steam for the first few minutes.",
    "Ada Lovelace published the first program for the Analytical Engine in 1843.",
    "Charles Babbage designed the Analytical Engine, but it was never finished.",
    "Grace Hopper's team wrote one of the first compilers in the 1950s.",
]
QUERIES = ["At what temperature is porcelain fired?", "Who wrote the first computer program?"]

embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
embedder.max_seq_length = 128
reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
passage_embeddings = embedder.encode(PASSAGES, convert_to_tensor=True, show_progress_bar=True)

for query in QUERIES:
    query_embedding = embedder.encode(query, convert_to_tensor=True)
    hits = util.semantic_search(query_embedding, passage_embeddings, top_k=4)[0]
    candidates = [PASSAGES[hit["corpus_id"]] for hit in hits]
    print(query)
    for ranked in reranker.rank(query, candidates, top_k=3, return_documents=True):
        cosine = hits[ranked["corpus_id"]]["score"]
        print(f"  {ranked['score']:10.6f} (cosine {cosine:.6f}) {ranked['text']}")
