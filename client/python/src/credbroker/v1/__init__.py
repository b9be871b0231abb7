"""The code generated from credbroker/v1/broker.proto."""
