"""One file per method. Importing a file registers its method."""

from rsstudy.methods import ncc_net, plain
from rsstudy.methods.base import METHODS, Method, MethodOptions, method_named, register

__all__ = ["METHODS", "Method", "MethodOptions", "method_named", "ncc_net", "plain", "register"]
