"""Vector quantisation (VQ): codeword search, k-means, codebooks and histogram scoring."""
