import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockManagerTestUtil;

/**
 * Two NameNodes and three DataNodes on loopback, which obey one order for each line on stdin.
 *
 * <p>The NameNodes keep their usual patience, so a stopped DataNode counts as alive for ten minutes.
 */
public class MiniHdfs {
  private final MiniDFSCluster cluster;
  private final Map<String, MiniDFSCluster.DataNodeProperties> stopped = new HashMap<>();

  MiniHdfs(String folder) throws Exception {
    Configuration settings = new HdfsConfiguration();
    settings.setInt("dfs.blocksize", 1 << 20);
    settings.setInt("dfs.heartbeat.interval", 1);
    settings.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    settings.setInt("dfs.client.retry.window.base", 10);
    settings.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 10);
    var names = new MiniDFSNNTopology.NSConf("site");
    names.addNN(new MiniDFSNNTopology.NNConf("first")).addNN(new MiniDFSNNTopology.NNConf("second"));
    cluster =
        new MiniDFSCluster.Builder(settings, new File(folder))
            .nnTopology(new MiniDFSNNTopology().addNameservice(names))
            .numDataNodes(3)
            .build();
    cluster.transitionToActive(1);
    cluster.waitActive();
  }

  private String obey(String order, String subject) throws Exception {
    List<String> answer = new ArrayList<>();
    switch (order) {
      case "namenodes":
        for (int index = 0; index < 2; index++) {
          var node = cluster.getNameNode(index);
          answer.add(node.getNameNodeAddress().getPort() + "," + node.getHttpAddress().getPort());
        }
        break;
      case "datanodes":
        for (var node : cluster.getDataNodes()) answer.add(node.getDatanodeId().getXferAddr());
        break;
      case "stop":
        stopped.put(subject, cluster.stopDataNode(subject));
        break;
      case "bury":
        for (int index = 0; index < 2; index++) {
          BlockManagerTestUtil.noticeDeadDatanode(cluster.getNameNode(index), subject);
        }
        break;
      case "restart":
        if (stopped.isEmpty()) break;
        for (var node : stopped.values()) cluster.restartDataNode(node, true);
        stopped.clear();
        cluster.waitActive();
        cluster.triggerBlockReports();
        break;
      case "failover":
        int active = cluster.getNameNode(0).isActiveState() ? 0 : 1;
        cluster.transitionToStandby(active);
        cluster.transitionToActive(1 - active);
        break;
      default:
        throw new IllegalArgumentException(order);
    }
    return String.join(" ", answer);
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      MiniHdfs hdfs = new MiniHdfs(arguments[0]);
      var lines = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = lines.readLine()) != null; ) {
        String[] words = (line + " ").split(" ", 2);
        answers.println(hdfs.obey(words[0], words[1].trim()));
        answers.flush();
      }
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }
}
