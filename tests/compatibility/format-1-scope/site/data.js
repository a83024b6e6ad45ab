window.BENCHMARK_DATA = {
  "lastUpdate": 1798207419963,
  "repoUrl": "",
  "entries": {
    "models float32 inference cpu backend_backend_filedcfeaa_env_feb715 accuracy": [
      {
        "commit": {
          "author": {
            "name": "",
            "username": ""
          },
          "committer": {
            "name": "",
            "username": ""
          },
          "id": "c0ffee00",
          "message": "",
          "timestamp": "2026-12-25T14:02:36+00:00",
          "url": ""
        },
        "date": 1798207356748,
        "tool": "customBiggerIsBetter",
        "benches": [
          {
            "name": "passed",
            "value": 1,
            "unit": "models",
            "extra": "of 1"
          }
        ],
        "inductorRig": {
          "config": {
            "stack": "",
            "suite": "models",
            "dtype": "float32",
            "mode": "inference",
            "device": "cpu",
            "scenario": "accuracy",
            "variant": "backend_backend_filedcfeaa_env_feb715"
          },
          "started": 1798207356.7480783,
          "digest": "",
          "statuses": {
            "First": "pass"
          },
          "variables": {
            "TRITON_DEBUG": "1"
          },
          "narrowed": true
        }
      }
    ]
  }
}