"""The vector quantisation (VQ) backend, which scores a histogram of codewords.

A frame's features are projected to K values and quantised to one of 256 codewords. A speaker's
template is a table of log-likelihood ratios (LLR), one for each codeword, against the background
model. It has the same operations as `encoder`, and `backend` selects between them.
"""
