# The ledger's settings for the fake bank in this folder.
external-timeout: 2s
externals:
  wallet.send_payout:
    url: http://127.0.0.1:8090/payouts
    reconcile:
      url: http://127.0.0.1:8090/payouts/{key}
      committed: [200]
