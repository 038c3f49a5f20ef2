//! Tables that are plain files.
