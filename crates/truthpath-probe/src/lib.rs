//! Linear probes on activations: grouped cross-fitting, metrics and intervals.
