"""SLiMFast: the accuracy of sources from their features, their agreement and known truths."""
