apiVersion: v2
name: zabra
description: A Zabra ensemble, for clients of Apache ZooKeeper
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
