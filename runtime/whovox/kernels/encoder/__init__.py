"""The encoder backend, which scores the cosine between speaker embeddings.

A causal convolutional network maps the features to a sequence of frame embeddings. Their
normalised sum is the embedding of an utterance, and a speaker's template is the embedding of the
enrolment. It has the same operations as `vq`, and `backend` selects between them.

The last value of an embedding is its *uncertainty dimension*. It adds to the norm and to no dot
product, so short or noisy speech scores low against every speaker.
"""
