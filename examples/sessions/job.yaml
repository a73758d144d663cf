# Cuts each user's events into sessions, and writes a folder for each day.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: sessions
spec:
  params:
    gapMinutes: "30"
  code:
    inline: |
      from datetime import datetime, timedelta

      from mapreduce import task

      GAP = timedelta(minutes=int(task.params["gapMinutes"]))

      def by_user_and_time(_, event):
          time = datetime.fromisoformat(event["time"])
          yield (event["user"], time), time

      def sessions(key, times):
          (user,) = key
          session = None
          for time in times:
              if session and time - session["end"] > GAP:
                  yield None, session
                  session = None
              session = session or {"user": user, "start": time, "end": time, "events": 0}
              session["end"] = time
              session["events"] += 1
          yield None, session

      def day(_, session):
          return f"day={session['start']:%Y-%m-%d}"
  inputs:
    - path: pvc://data/events/*.jsonl
  steps:
    - mapper: {function: by_user_and_time}
      groupBy: 1  # One call for each user, with the values in the order of (user, time).
      reducer: {function: sessions}
  output:
    path: pvc://data/output/sessions
    format: csv
    folder: {function: day}
    ifExists: replace
