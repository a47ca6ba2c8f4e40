apiVersion: v2
name: allotter
description: Allotter as a secondary scheduler, with gangs, reservations and tenants.
type: application
version: 0.1.0
appVersion: 0.1.0
