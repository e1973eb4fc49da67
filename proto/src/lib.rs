//! The plimsoll.v1 contract, and the rules that its services share.
