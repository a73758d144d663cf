import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapred.Counters;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/** Runs a Streaming job for each JSON list of arguments on stdin, and prints its counters. */
public class StreamingJobs extends StreamJob {
  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    Gson json = new Gson();
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      Configuration settings = new Configuration();
      settings.set("hadoop.tmp.dir", arguments[0]);
      settings.set("mapreduce.jobtracker.staging.root.dir", arguments[0] + "/staging");
      settings.setBoolean("fs.file.impl.disable.cache", true);
      settings.setInt("mapreduce.task.io.sort.mb", 4);
      settings.setInt("mapreduce.client.completion.pollinterval", 20);
      settings.setInt("mapreduce.client.progressmonitor.pollinterval", 20);
      StreamingJobs job = new StreamingJobs();
      int status = ToolRunner.run(settings, job, json.fromJson(line, String[].class));
      answers.println(json.toJson(status == 0 ? job.counters() : null));
      answers.flush();
    }
    System.exit(0);
  }

  private Map<String, Long> counters() throws Exception {
    Map<String, Long> totals = new HashMap<>();
    for (Counters.Group group : running_.getCounters()) {
      for (Counters.Counter counter : group) {
        totals.put(group.getName() + "." + counter.getName(), counter.getValue());
      }
    }
    return totals;
  }
}
