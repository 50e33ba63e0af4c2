import java.io.File;
import java.security.URIParameter;
import java.util.Base64;
import javax.security.auth.login.Configuration;

/** Prints, for each JAAS file, the password of user a in its Server section, in Base64, or "refused". */
public class ReadJaas {
  public static void main(String[] files) {
    for (String file : files) {
      try {
        Configuration read = Configuration.getInstance("JavaLoginConfig", new URIParameter(new File(file).toURI()));
        String password = (String) read.getAppConfigurationEntry("Server")[0].getOptions().get("user_a");
        System.out.println(Base64.getEncoder().encodeToString(password.getBytes("UTF-8")));
      } catch (Exception error) {
        System.out.println("refused");
      }
    }
  }
}
